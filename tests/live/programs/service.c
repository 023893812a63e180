/*
 * A service under several loads, which measures its own throughput and where its threads' time
 * goes. With NO_LOCK set, each thread has a cache_lock of its own, and so never waits for it.
 */
#include "workloads/harness/workload.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct work {
	uint64_t compute_us;
	uint64_t sleep_us;
};

static const struct load {
	const char *name;
	int threads;
	struct work before;
	struct work held;
	struct work held_next;	  /* under a second lock, afterwards */
	uint64_t period_us;	  /* of a thread's requests; 0: one follows another */
	int computing_neighbours; /* threads that share nothing but the CPUs */
	int sleeping_neighbours;
	bool syncs;
} loads[] = {
	{ "sleeping-holder", 8, .held = { 0, 1000 } },
	{ "thinking-clients", 8, .before = { 0, 3000 }, .held = { 0, 1000 } },
	{ "computing-holder", 4, .before = { 100, 0 }, .held = { 400, 0 } },
	{ "saturated", 8, .before = { 2000, 0 }, .held = { 100, 0 } },
	{ "paced", 6, .held = { 0, 1000 }, .period_us = 12000 },
	{ "quota", 8, .before = { 200, 0 }, .held = { 0, 1000 } },
	{ "second-lock", 8, .held = { 0, 1000 }, .held_next = { 0, 400 } },
	{ "neighbours", 4, .before = { 0, 500 }, .held = { 0, 1000 }, .computing_neighbours = 1,
	  .sleeping_neighbours = 12 },
	{ "busy-neighbour", 4, .held = { 400, 0 }, .computing_neighbours = 1 },
	{ "syncing", 2, .before = { 0, 0 }, .syncs = true },
	{ "idle", 4, .period_us = 100000 },
};

#define COMMIT_BYTES (8 << 20)
#define LOAD_COUNT (sizeof(loads) / sizeof(*loads))

static const struct load *load;
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t start_ns;
static _Atomic uint64_t requests, lock_ns, io_ns, idle_ns, running_ns, runqueue_ns;
/* The part of the thread's time in the run queue that was inside its waits for locks. */
static __thread uint64_t queued_for_lock_ns;

static uint64_t queued_ns(void)
{
	return runnable_ns() - on_cpu_ns();
}

/* A step's time goes to `sum`, but for what the kernel counts as on the CPU or waiting for it. */
#define BLOCKED(sum, step)                                                                         \
	do {                                                                                       \
		int64_t before_ns = (int64_t)(now_ns() - runnable_ns());                           \
		step;                                                                              \
		(sum) += (int64_t)(now_ns() - runnable_ns()) - before_ns;                          \
	} while (0)

static void take(pthread_mutex_t *lock)
{
	uint64_t queued_before_ns = queued_ns(), before_ns = now_ns();

	pthread_mutex_lock(lock);
	lock_ns += now_ns() - before_ns;
	queued_for_lock_ns += queued_ns() - queued_before_ns;
}

static void perform(struct work work)
{
	if (work.compute_us)
		compute_us(work.compute_us);
	if (work.sleep_us)
		BLOCKED(idle_ns, sleep_us(work.sleep_us));
}

FRAME void update_cache(pthread_mutex_t *lock)
{
	take(lock);
	perform(load->held);
	pthread_mutex_unlock(lock);
	NO_TAIL_CALL();
}

FRAME void append_log(pthread_mutex_t *lock)
{
	take(lock);
	perform(load->held_next);
	pthread_mutex_unlock(lock);
	NO_TAIL_CALL();
}

/* The file is written directly: a copy into the page cache can take longer than a quick disk. */
FRAME void commit(int file)
{
	static __thread void *block;

	if (!block)
		block = mmap(NULL, COMMIT_BYTES, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	workload_check(pwrite(file, block, COMMIT_BYTES, 0) < 0, "write the file");
	NO_TAIL_CALL();
}

static void await_request(uint64_t number)
{
	uint64_t due_ns = start_ns + number * load->period_us * 1000;
	struct timespec due = { (time_t)(due_ns / 1000000000), (long)(due_ns % 1000000000) };

	BLOCKED(idle_ns, clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL));
}

static void *end_thread(void)
{
	running_ns += on_cpu_ns();
	runqueue_ns += queued_ns() - queued_for_lock_ns;
	return NULL;
}

static void *serve(void *unused)
{
	pthread_mutex_t own_lock = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_t *lock = getenv("NO_LOCK") ? &own_lock : &cache_lock;
	pthread_mutex_t *next_lock = getenv("NO_LOG_LOCK") ? &own_lock : &log_lock;
	int file = load->syncs ? open(".", O_TMPFILE | O_WRONLY | O_DIRECT | O_DSYNC, 0600) : -1;

	(void)unused;
	on_cpu_start();
	for (uint64_t number = 1; workload_running(); number++, requests++) {
		if (load->period_us)
			await_request(number);
		if (load->syncs)
			BLOCKED(io_ns, commit(file));
		perform(load->before);
		if (load->held.compute_us || load->held.sleep_us)
			update_cache(lock);
		if (load->held_next.sleep_us)
			append_log(next_lock);
	}
	return end_thread();
}

static void *compute_alone(void *unused)
{
	(void)unused;
	on_cpu_start();
	while (workload_running())
		compute_us(1000);
	return end_thread();
}

static void *sleep_alone(void *unused)
{
	(void)unused;
	on_cpu_start();
	BLOCKED(idle_ns, workload_sleep_to_end());
	return end_thread();
}

int main(int argc, char **argv)
{
	const char *names[LOAD_COUNT + 1] = { NULL };

	for (size_t i = 0; i < LOAD_COUNT; i++)
		names[i] = loads[i].name;

	struct workload workload = { "a service", "unused", 1, .modes = names };

	load = &loads[workload_start(argc, argv, &workload).mode];
	on_cpu_start();
	start_ns = now_ns();
	workload_spawn(serve, load->threads);
	workload_spawn(compute_alone, load->computing_neighbours);
	workload_spawn(sleep_alone, load->sleeping_neighbours);
	BLOCKED(idle_ns, workload_join());
	end_thread();
	truth_print(NULL,
		    "requests_per_s=%.1f running_ns=%" PRIu64 " runqueue_ns=%" PRIu64
		    " lock_ns=%" PRIu64 " io_ns=%" PRIu64 " idle_ns=%" PRIu64,
		    1e9 * (double)requests / (double)(now_ns() - start_ns), (uint64_t)running_ns,
		    (uint64_t)runqueue_ns, (uint64_t)lock_ns, (uint64_t)io_ns, (uint64_t)idle_ns);
	return 0;
}
