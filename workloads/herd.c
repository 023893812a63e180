/*
 * A broadcast wakes every subscriber, and each must take the mutex again before pthread_cond_wait
 * returns. That wait cannot be timed alone: the time from broadcast to return is its upper bound.
 * Once the broadcast has returned, a subscriber can be asleep only on the mutex: the lower bound.
 */
#include "harness/workload.h"

static struct {
	uint64_t version;
	uint64_t published_ns;
	bool closed;
	pthread_mutex_t lock;
	pthread_cond_t changed;
} topic = { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
static _Atomic uint64_t all_woken_ns;
static struct meter waits;

/* Returns with the lock held, so that pthread_cond_wait is what releases it. */
FRAME void topic_consume(void)
{
	uint64_t seen = topic.version;
	uint64_t awake_before_ns = runnable_ns();
	uint64_t returned_ns, asleep_until_ns, woken_ns;

	while (topic.version == seen)
		pthread_cond_wait(&topic.changed, &topic.lock);
	returned_ns = now_ns();
	meter_add(&waits, returned_ns - topic.published_ns);
	asleep_until_ns = returned_ns - (runnable_ns() - awake_before_ns);
	woken_ns = all_woken_ns;
	if (woken_ns > topic.published_ns && asleep_until_ns > woken_ns)
		waits.least_ns += asleep_until_ns - woken_ns;
	compute_us(200);
}

FRAME void topic_publish(bool last)
{
	METERED(&waits, pthread_mutex_lock(&topic.lock));
	topic.version++;
	topic.closed = last;
	topic.published_ns = now_ns();
	pthread_mutex_unlock(&topic.lock);
	pthread_cond_broadcast(&topic.changed);
	all_woken_ns = now_ns();
}

static void *subscriber_worker(void *index)
{
	workload_pin(*(int *)index);
	on_cpu_start();
	METERED(&waits, pthread_mutex_lock(&topic.lock));
	while (!topic.closed)
		topic_consume();
	pthread_mutex_unlock(&topic.lock);
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a thundering herd, taking the mutex again inside pthread_cond_wait",
		.threads_are = "woken threads",
		.threads = 8,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	on_cpu_start();
	workload_spawn(subscriber_worker, options.threads);
	while (workload_running()) {
		/* Long enough for the herd to settle, even on a busy machine. */
		sleep_us(2000 * (uint64_t)options.threads);
		topic_publish(false);
	}
	topic_publish(true);
	workload_join();
	truth_print(&waits, "lock=topic.lock layer=user type=pthread_mutex "
			    "waiter=topic_consume waiter_in=pthread_cond_wait holder=topic_consume "
			    "diagnosis=thundering-herd timing=bounded");
	return 0;
}
