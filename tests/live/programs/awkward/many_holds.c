/* Threads that never sleep take locks of their own for so many seconds, and count how often. */
#include "stall.h"

#define THREADS 48

static pthread_mutex_t counted_locks[THREADS];
static _Atomic bool is_done;
static _Atomic long holds;

static void *hold_often(void *lock)
{
	while (!is_done) {
		pthread_mutex_lock(lock);
		holds++;
		pthread_mutex_unlock(lock);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		threads[i] = spawn(hold_often, &counted_locks[i]);
	sleep(strtol(argv[argc - 1], NULL, 10));
	is_done = true;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	tell("holds", holds);
	return 0;
}
