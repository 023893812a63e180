/* Finds the threads that run event loops, and the callbacks that those are late for. */
#pragma once

#include "runtimes/cpython/asyncio_futures.h"
#include "runtimes/cpython/cpython_frames.h"

struct loop_thread {
	uint64_t state;
	uint64_t thread; /* its pthread_t */
	GArray *frames;	 /* of struct python_frame, leaf first */
	uint64_t loop;	 /* 0 if it is not known to run one */
	bool is_in_callback;
	bool has_tasks;
};

struct loops {
	GArray *threads; /* of struct loop_thread */
	double now_s;	 /* as time.monotonic() gives it */
	/* The program has another clock than ours, so its timers cannot be judged. */
	bool has_own_clock;
};

/* A handle that is due, and does not just wake a task. */
struct late_callback {
	uint64_t handle;
	uint64_t callback;
	uint64_t thread;
	uint64_t age_ns;
};

struct loops loops_create(void);
/* Reads all of the interpreter's threads, or only those that had a loop or tasks last time. */
void loops_read(struct asyncio *asyncio, struct loops *loops, bool reads_all);
/* Returns the thread of a loop, if that is running a callback, and else 0. */
uint64_t loops_busy_thread(const struct loops *loops, uint64_t loop);
/*
 * Appends the frames of a task whose coroutine's frame is running, down to that one. Returns its
 * thread, or 0. This also shows which thread has a loop that is not asyncio's own, such as uvloop.
 */
uint64_t loops_read_running(struct asyncio *asyncio, struct loops *loops, uint64_t task,
			    uint64_t root_frame, GArray *frames);
/* Returns how long ago a timer was due, or 0. */
uint64_t loops_timer_age_ns(struct asyncio *asyncio, const struct loops *loops, uint64_t timer);
/* Appends a struct late_callback for each that a busy loop has. */
void loops_find_late(struct asyncio *asyncio, const struct loops *loops, GArray *callbacks);
