/*
 * The importer unlocks and locks again at once. Each unlock wakes a waiter, which finds the lock
 * taken and goes back to sleep. To make sure that it loses that race, it shares the importer's CPU
 * and is SCHED_BATCH, which does not preempt on waking.
 */
#include "harness/workload.h"

#include <sched.h>

#define ROWS_PER_BATCH 100

static pthread_mutex_t inventory_lock = PTHREAD_MUTEX_INITIALIZER;
static struct meter waits;

FRAME void inventory_import_row(void)
{
	METERED(&waits, pthread_mutex_lock(&inventory_lock));
	sleep_us(1000);
	pthread_mutex_unlock(&inventory_lock);
	NO_TAIL_CALL();
}

FRAME void inventory_count(void)
{
	METERED_SLEEP(&waits, pthread_mutex_lock(&inventory_lock));
	pthread_mutex_unlock(&inventory_lock);
	NO_TAIL_CALL();
}

static void *import_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		for (int row = 0; row < ROWS_PER_BATCH; row++)
			inventory_import_row();
		sleep_us(5000);
	}
	return NULL;
}

static void *report_worker(void *index)
{
	(void)index;
	workload_check(
		pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){ 0 }),
		"use SCHED_BATCH");
	while (workload_running()) {
		inventory_count();
		sleep_us(10000);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "starvation: one acquisition that sleeps many times",
		.threads_are = "starved threads",
		.threads = 1,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_pin(0);
	workload_spawn(import_worker, 1);
	workload_spawn(report_worker, options.threads);
	workload_join();
	truth_print(&waits, "lock=inventory_lock layer=user type=pthread_mutex "
			    "waiter=inventory_count holder=inventory_import_row "
			    "timing=exact");
	return 0;
}
