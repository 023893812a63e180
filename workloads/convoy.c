/*
 * The slow holder wakes only the first in the queue; each of the others is woken by a quick one.
 * Blaming whoever woke a waiter would give the slow holder a tenth of what it caused.
 */
#include "harness/holdlog.h"

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static struct holdlog holds;
static struct holder rebuilder = { .function = "index_rebuild", .sleeps = true };
static struct holder searcher = { .function = "index_search" };

FRAME void index_rebuild(void)
{
	uint64_t requested_ns = now_ns();

	pthread_mutex_lock(&index_lock);
	holdlog_acquired(&holds, &rebuilder, requested_ns);
	sleep_us(20000);
	holdlog_releasing(&holds);
	pthread_mutex_unlock(&index_lock);
}

FRAME void index_search(void)
{
	uint64_t requested_ns = now_ns();

	pthread_mutex_lock(&index_lock);
	holdlog_acquired(&holds, &searcher, requested_ns);
	compute_steps(2000);
	holdlog_releasing(&holds);
	pthread_mutex_unlock(&index_lock);
	NO_TAIL_CALL();
}

FRAME void handle_query(void)
{
	index_search();
	NO_TAIL_CALL();
}

static void *rebuild_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		index_rebuild();
		sleep_us(5000);
	}
	return NULL;
}

static void *query_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		handle_query();
		sleep_us(2000);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "one slow holder followed by a queue of quick ones",
		.threads_are = "quick threads",
		.threads = 10,
	};
	struct options options = workload_start(argc, argv, &workload);
	const struct holder *holders[] = { &rebuilder, &searcher, NULL };

	workload_spawn(query_worker, options.threads);
	workload_spawn(rebuild_worker, 1);
	workload_join();
	truth_print(&holds.waits, "lock=index_lock layer=user type=pthread_mutex "
				  "waiter=index_search holder=index_rebuild "
				  "diagnosis=blocked-holder timing=exact");
	holdlog_print_shares(holders);
	return 0;
}
