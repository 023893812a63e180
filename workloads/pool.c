/*
 * Threads share a few connections. One job in four exports a report, and keeps its connection ten
 * times as long as a lookup does. With -m large there is a connection for each thread.
 */
#include "harness/workload.h"

#include <semaphore.h>

#define SMALL_POOL 3
#define LOOKUP_US 2000
#define EXPORT_US 20000

enum mode {
	CONDVAR,
	SEMAPHORE,
	LARGE
};

static enum mode mode;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int spare;
static sem_t lines;
static struct meter waits;

/* These names say nothing, so only its behaviour shows that this is a pool. */
FRAME void line_open(void)
{
	if (mode == SEMAPHORE) {
		sem_wait(&lines);
		NO_TAIL_CALL();
		return;
	}
	pthread_mutex_lock(&guard);
	while (!spare)
		pthread_cond_wait(&changed, &guard);
	spare--;
	pthread_mutex_unlock(&guard);
}

FRAME void line_close(void)
{
	if (mode == SEMAPHORE) {
		sem_post(&lines);
		NO_TAIL_CALL();
		return;
	}
	pthread_mutex_lock(&guard);
	spare++;
	pthread_cond_signal(&changed);
	pthread_mutex_unlock(&guard);
}

FRAME void export_report(void)
{
	METERED(&waits, line_open());
	sleep_us(EXPORT_US);
	line_close();
	NO_TAIL_CALL();
}

FRAME void look_up_user(void)
{
	METERED(&waits, line_open());
	sleep_us(LOOKUP_US);
	line_close();
	NO_TAIL_CALL();
}

/* Every thread has the same mix, so that a larger pool does the same work, only more of it. */
static void *serve(void *index)
{
	for (int turn = *(int *)index; workload_running(); turn++) {
		(turn % 4 ? look_up_user : export_report)();
		sleep_us(200);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const char *const modes[] = {
		[CONDVAR] = "condvar", [SEMAPHORE] = "semaphore", [LARGE] = "large", NULL
	};
	static const struct workload workload = {
		.shows = "a pool of connections that is too small",
		.threads_are = "threads that borrow a connection",
		.threads = 12,
		.min_threads = 2 * SMALL_POOL,
		.modes = modes,
	};
	struct options options = workload_start(argc, argv, &workload);

	mode = (enum mode)options.mode;
	spare = mode == LARGE ? options.threads : SMALL_POOL;
	sem_init(&lines, 0, SMALL_POOL);
	workload_spawn(serve, options.threads);
	workload_join();
	truth_print(&waits,
		    mode == LARGE
			    ? "verdict=idle"
			    : "verdict=locks type=pool waiter=line_open holder=export_report");
	return 0;
}
