/*
 * A service on which the hooks would cost more than any default budget, as two of its threads do
 * nothing but wake each other. Its waits for `ledger_lock` are those of the mode.
 */
#include "workloads/harness/workload.h"

#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* This is the sampler's mean period, and a multiple of the kernel's usual ticks. */
#define BEAT_NS 4000000
#define CROWD_THREADS 20000
#define CROWD_STACK_BYTES 65536
#define SETTLING_US 1000000

enum mode {
	STEADY,
	PERIODIC,
	SATURATED,
	CROWD,
	STALLS,
};

static const char *const modes[] = { "steady", "periodic", "saturated", "crowd", "stalls", NULL };
static enum mode mode;
static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static struct meter waits;
static sem_t turns[2], held;
static _Atomic bool has_stalled;

static void *rally(void *index)
{
	int side = *(int *)index;

	for (bool goes_on = true; goes_on;) {
		goes_on = workload_running();
		sem_post(&turns[!side]);
		if (goes_on)
			sem_wait(&turns[side]);
	}
	return NULL;
}

static void sleep_until_beat(uint64_t offset_ns)
{
	uint64_t time_ns = (now_ns() - offset_ns) / BEAT_NS * BEAT_NS + BEAT_NS + offset_ns;
	struct timespec time = { (time_t)(time_ns / 1000000000), (long)(time_ns % 1000000000) };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

FRAME void post_entry(int index)
{
	if (mode == PERIODIC)
		sleep_until_beat(index ? BEAT_NS / 10 : 0);
	METERED(&waits, pthread_mutex_lock(&ledger_lock));
	if (mode == SATURATED)
		compute_steps(20000);
	else if (mode != PERIODIC)
		sleep_us(500);
	else if (!index)
		sleep_until_beat(BEAT_NS / 2);
	pthread_mutex_unlock(&ledger_lock);
	if (mode == SATURATED)
		compute_steps(10000);
	else if (mode != PERIODIC)
		sleep_us(300);
	NO_TAIL_CALL();
}

static void *post_entries(void *index)
{
	while (workload_running())
		post_entry(*(int *)index);
	return NULL;
}

FRAME void read_balance(void)
{
	uint64_t began_ns = now_ns();

	pthread_mutex_lock(&ledger_lock);
	truth_print(NULL, "stall_ns=%" PRIu64, now_ns() - began_ns);
	pthread_mutex_unlock(&ledger_lock);
	NO_TAIL_CALL();
}

FRAME void close_books(uint64_t hold_us)
{
	pthread_mutex_lock(&ledger_lock);
	sem_post(&held);
	sleep_us(hold_us);
	pthread_mutex_unlock(&ledger_lock);
	NO_TAIL_CALL();
}

static void *sleep_for_ever(void *unused)
{
	pause();
	return unused;
}

static void gather_crowd(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all);
	pthread_attr_setstacksize(&attributes, CROWD_STACK_BYTES);
	for (int i = 0; i < CROWD_THREADS; i++)
		workload_check(pthread_create(&thread, &attributes, sleep_for_ever, NULL),
			       "start a thread");
}

static void *stall_holder(void *unused)
{
	static const uint64_t holds_us[] = { 110000, 150000, 400000, 1200000 };

	sleep_us(SETTLING_US);
	for (size_t i = 0; workload_running(); i++) {
		close_books(holds_us[i % 4]);
		sleep_us(130000);
	}
	has_stalled = true;
	sem_post(&held);
	return unused;
}

static void *stall_waiter(void *unused)
{
	while (!sem_wait(&held) && !has_stalled)
		read_balance();
	return unused;
}

/* For a tracer that attaches, so that it sees all the waits that the truth has. */
static void await_signal(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	puts("ready");
	fflush(stdout);
	sigwaitinfo(&signals, NULL);
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "waits on a service that is too busy to hook",
		.threads_are = "threads that post entries",
		.threads = 4,
		.modes = modes,
	};
	struct options options;

	if (options_parse(argc, argv, &workload).mode == CROWD)
		gather_crowd();
	if (getenv("AWAIT_SIGNAL"))
		await_signal();
	optind = 0;
	options = workload_start(argc, argv, &workload);
	mode = options.mode;
	workload_spawn(rally, 2);
	if (mode == STALLS) {
		workload_spawn(stall_holder, 1);
		workload_spawn(stall_waiter, 1);
	} else {
		workload_spawn(post_entries, options.threads);
	}
	workload_join();
	truth_print(&waits, "lock=ledger_lock");
	return 0;
}
