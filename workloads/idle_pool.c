/* Idle threads wait far longer than the busy ones do, but they wait for work, not for a lock. */
#include "harness/workload.h"

#include <semaphore.h>

#define BUSY_THREADS 3

static struct {
	pthread_mutex_t lock;
	pthread_cond_t has_work;
	bool closed;
} pool = { .lock = PTHREAD_MUTEX_INITIALIZER, .has_work = PTHREAD_COND_INITIALIZER };
static pthread_mutex_t route_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t mail_ready;
static pthread_barrier_t shutdown_barrier;
static struct meter route_waits, pool_waits, mail_waits, shutdown_waits, join_waits;

FRAME void route_update(void)
{
	METERED(&route_waits, pthread_mutex_lock(&route_lock));
	compute_steps(20000);
	pthread_mutex_unlock(&route_lock);
	NO_TAIL_CALL();
}

FRAME void pool_next_job(void)
{
	pthread_mutex_lock(&pool.lock);
	while (!pool.closed)
		METERED(&pool_waits, pthread_cond_wait(&pool.has_work, &pool.lock));
	pthread_mutex_unlock(&pool.lock);
}

static void *route_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		route_update();
		compute_steps(5000);
		blocked_update(&route_waits);
	}
	return NULL;
}

static void *pool_worker(void *index)
{
	(void)index;
	pool_next_job();
	return NULL;
}

static void *mail_worker(void *index)
{
	(void)index;
	METERED(&mail_waits, sem_wait(&mail_ready));
	return NULL;
}

static void *shutdown_worker(void *index)
{
	(void)index;
	METERED(&shutdown_waits, pthread_barrier_wait(&shutdown_barrier));
	return NULL;
}

static void *mail_supervisor(void *index)
{
	pthread_t mailer;

	workload_check(pthread_create(&mailer, NULL, mail_worker, index), "start a thread");
	METERED(&join_waits, pthread_join(mailer, NULL));
	return NULL;
}

static void release_idle_threads(void)
{
	pthread_mutex_lock(&pool.lock);
	pool.closed = true;
	pthread_mutex_unlock(&pool.lock);
	pthread_cond_broadcast(&pool.has_work);
	sem_post(&mail_ready);
	pthread_barrier_wait(&shutdown_barrier);
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "an idle pool beside a hot mutex",
		.threads_are = "idle threads in the pool",
		.threads = 8,
	};
	struct options options = workload_start(argc, argv, &workload);

	sem_init(&mail_ready, 0, 0);
	pthread_barrier_init(&shutdown_barrier, NULL, 2);
	on_cpu_start();
	workload_spawn(pool_worker, options.threads);
	workload_spawn(mail_supervisor, 1);
	workload_spawn(shutdown_worker, 1);
	workload_spawn(route_worker, BUSY_THREADS);
	workload_sleep_to_end();
	release_idle_threads();
	workload_join();
	truth_print(&route_waits, "lock=route_lock layer=user type=pthread_mutex "
				  "waiter=route_update holder=route_update timing=bounded");
	truth_print(&pool_waits, "idle=pool_next_job type=condvar");
	truth_print(&mail_waits, "idle=mail_worker type=posix_sem");
	truth_print(&shutdown_waits, "idle=shutdown_worker type=barrier");
	truth_print(&join_waits, "idle=mail_supervisor type=join");
	return 0;
}
