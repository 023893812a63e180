/* Busy threads that wait much and wake each other, though none of them holds anything. */
#include "harness/parker.h"
#include "harness/workload.h"

#include <sched.h>
#include <semaphore.h>

#define JOB_US 200
#define RING_BUFFERS 3

enum mode {
	QUEUE,
	CASCADE,
	BARRIER,
	PIPELINE,
	RING,
	STEALING,
	POLLING
};

static enum mode mode;
static int threads;
static struct meter waits;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static atomic_int jobs;
static atomic_bool is_closed;
static sem_t stages[WORKLOAD_MAX_THREADS];
static struct parker parkers[WORKLOAD_MAX_THREADS];
static int parked[WORKLOAD_MAX_THREADS], parked_count;
static int arrived, generation;

/* In a cascade the producer wakes one consumer, and each wakes the next if there is more to do. */
static void consume(void)
{
	pthread_mutex_lock(&guard);
	while (!jobs && !is_closed)
		METERED(&waits, pthread_cond_wait(&changed, &guard));
	if (--jobs > 0 && mode == CASCADE)
		pthread_cond_signal(&changed);
	pthread_mutex_unlock(&guard);
	compute_us(JOB_US);
}

static void meet(int index)
{
	compute_us(JOB_US * (1 + (index + generation) % 3));
	pthread_mutex_lock(&guard);
	int mine = generation;

	if (++arrived == threads) {
		arrived = 0;
		generation++;
		pthread_cond_broadcast(&changed);
	}
	while (mine == generation && !is_closed)
		METERED(&waits, pthread_cond_wait(&changed, &guard));
	pthread_mutex_unlock(&guard);
}

/* In a ring, the last stage gives its buffer back to the first. */
static void pass_on(int index)
{
	METERED(&waits, sem_wait(&stages[index]));
	compute_us(JOB_US);
	if (mode == RING || index + 1 < threads)
		sem_post(&stages[(index + 1) % threads]);
}

static void wake_a_thief(void)
{
	pthread_mutex_lock(&guard);
	if (parked_count)
		parker_wake(&parkers[parked[--parked_count]]);
	pthread_mutex_unlock(&guard);
}

/* Each job makes another, for whichever worker gets to it first. */
static void steal(int index)
{
	pthread_mutex_lock(&guard);
	bool has_job = jobs > 0 || is_closed;

	if (has_job)
		jobs--;
	else
		parked[parked_count++] = index;
	pthread_mutex_unlock(&guard);
	if (!has_job) {
		METERED(&waits, parker_sleep(&parkers[index]));
		return;
	}
	compute_us(JOB_US);
	jobs++;
	wake_a_thief();
	compute_us(JOB_US);
}

static void poll_for_job(void)
{
	uint64_t since_ns = now_ns();
	int seen = jobs;

	while (!is_closed && (seen <= 0 || !atomic_compare_exchange_weak(&jobs, &seen, seen - 1))) {
		sched_yield();
		seen = jobs;
	}
	meter_add(&waits, now_ns() - since_ns);
	compute_us(JOB_US);
}

static void *worker(void *index)
{
	while (!is_closed) {
		if (mode == BARRIER)
			meet(*(int *)index);
		else if (mode == PIPELINE || mode == RING)
			pass_on(*(int *)index);
		else if (mode == STEALING)
			steal(*(int *)index);
		else if (mode == POLLING)
			poll_for_job();
		else
			consume();
	}
	return NULL;
}

static void produce(void)
{
	const int batch = 3;

	pthread_mutex_lock(&guard);
	jobs += batch;
	for (int i = 0; i < (mode == QUEUE ? batch : 1); i++)
		pthread_cond_signal(&changed);
	pthread_mutex_unlock(&guard);
}

static void close_down(void)
{
	pthread_mutex_lock(&guard);
	is_closed = true;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&guard);
	for (int i = 0; i < threads; i++) {
		sem_post(&stages[i]);
		parker_wake(&parkers[i]);
	}
}

int main(int argc, char **argv)
{
	static const char *const modes[] = { [QUEUE] = "queue",	    [CASCADE] = "cascade",
					     [BARRIER] = "barrier", [PIPELINE] = "pipeline",
					     [RING] = "ring",	    [STEALING] = "stealing",
					     [POLLING] = "polling", NULL };
	static const struct workload workload = {
		.shows = "threads that wait for each other's work, and for no lock",
		.threads_are = "workers",
		.threads = 6,
		.min_threads = 2,
		.modes = modes,
	};
	struct options options = workload_start(argc, argv, &workload);

	mode = (enum mode)options.mode;
	threads = options.threads;
	jobs = mode == STEALING;
	for (int i = 0; i < threads; i++)
		sem_init(&stages[i], 0, mode == RING && !i ? RING_BUFFERS : 0);
	workload_spawn(worker, threads);
	for (; workload_running(); sleep_us(2000))
		if (mode == QUEUE || mode == CASCADE || mode == POLLING)
			produce();
		else if (mode == PIPELINE)
			sem_post(&stages[0]);
	close_down();
	workload_join();
	truth_print(&waits, "only_lock=guard");
	return 0;
}
