/* What every workload is built on: options, threads, ways to spend time, and measured truth. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define WORKLOAD_MAX_THREADS 256

/* A function that truth lines may name: never inlined, cloned or merged with an identical one. */
#ifdef __clang__
#define FRAME static __attribute__((noinline))
#else
#define FRAME static __attribute__((noipa))
#endif

/* Placed after a function's last call, so that the call does not become a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")

/* Options (options.c) */

struct workload {
	const char *shows;	  /* one line */
	const char *threads_are;  /* what -t counts */
	int threads;		  /* the default for -t */
	int min_threads;	  /* at least 1 is always required */
	const char *const *modes; /* values of -m, ended by NULL; the first is the default */
};

struct options {
	uint64_t duration_ns;
	int threads;
	int mode; /* index into workload.modes */
};

/* Exits on --help (status 0) and on bad usage (status 2). */
struct options options_parse(int argc, char **argv, const struct workload *workload);

/* Running (run.c) */

/* Parses the options, prints what the workload shows and starts the clock. */
struct options workload_start(int argc, char **argv, const struct workload *workload);
/* True until the duration has passed, in forked children too. */
bool workload_running(void);
void workload_sleep_to_end(void);
/* Starts count threads. Each gets a pointer to an int: its index, from 0 in each call. */
void workload_spawn(void *(*thread_main)(void *), int count);
void workload_join(void);
/* Waits until a thread has stored its id in *tid, and has then gone to sleep. */
void workload_await_sleep(const _Atomic pid_t *tid);
/* Pins the calling thread to the nth CPU that it may use, wrapping around. */
void workload_pin(int nth);
/* Exits with a message if error, an errno value, is not 0. */
void workload_check(int error, const char *action);

/* Time (clock.c) */

uint64_t now_ns(void);
uint64_t thread_cpu_ns(void);
/*
 * thread_cpu_ns() leaves out what a hypervisor takes from a thread as it runs, which would then
 * pass for time off the CPU. on_cpu_ns() includes that, by perf's task clock, in a thread that has
 * called on_cpu_start() and may open that clock. In any other it is thread_cpu_ns().
 * The first opening holds a kernel mutex for long, so the main thread calls it before the others.
 */
void on_cpu_start(void);
uint64_t on_cpu_ns(void);
void sleep_us(uint64_t us);
/* Uses this much CPU time, however long that takes. For 100 us and more. */
void compute_us(uint64_t us);
/* About a nanosecond of arithmetic for each step, with no system call. */
void compute_steps(unsigned int steps);

/* Truth (truth.c) */

/* Time spent in one kind of call. Threads may share one, and processes too. */
struct meter {
	_Atomic uint64_t total_ns;
	_Atomic uint64_t longest_ns[3]; /* in falling order */
	_Atomic uint64_t calls;
	_Atomic uint64_t least_ns;  /* the part of total_ns that is known to be waiting */
	_Atomic uint64_t contended; /* with METERED_SLEEP: the calls that slept, and how often */
	_Atomic uint64_t sleeps;
};

void meter_add(struct meter *meter, uint64_t elapsed_ns);

/* A macro, so that the call is made from the frame that the truth line names. */
#define METERED(meter, call)                                                                       \
	do {                                                                                       \
		uint64_t metered_since_ns = now_ns();                                              \
		call;                                                                              \
		meter_add(meter, now_ns() - metered_since_ns);                                     \
	} while (0)

/* How often the calling thread has given up its CPU. */
uint64_t thread_sleeps_so_far(void);
void meter_add_sleeps(struct meter *meter, uint64_t sleeps);

/* As METERED, for a call that waits by sleeping. It costs two system calls more. */
#define METERED_SLEEP(meter, call)                                                                 \
	do {                                                                                       \
		uint64_t metered_sleeps = thread_sleeps_so_far();                                  \
		METERED(meter, call);                                                              \
		meter_add_sleeps(meter, thread_sleeps_so_far() - metered_sleeps);                  \
	} while (0)

/* Prints a "truth:" line of key=value facts, followed by the meter's figures unless it is NULL. */
__attribute__((format(printf, 2, 3))) void truth_print(const struct meter *meter, const char *facts,
						       ...);

/* Time blocked (blocked.c) */

/* Adds to least_ns. For a loop that can block only on the meter's lock: call it in every round. */
void blocked_update(struct meter *meter);
/* on_cpu_ns(), and the time for which the thread has waited for a CPU. */
uint64_t runnable_ns(void);

#endif
