/* Locks on the heap: `spread` has 16 shards and a decoy, `wrapper` two locks behind acquire(). */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define SHARDS 16

static pthread_mutex_t *locks;
static pthread_mutex_t decoy_lock = PTHREAD_MUTEX_INITIALIZER;
static volatile int calls; /* counting after each call keeps it from being a tail call */

static FRAME void acquire(pthread_mutex_t *lock)
{
	pthread_mutex_lock(lock);
	calls++;
}

static FRAME void hold(pthread_mutex_t *lock, int time_us)
{
	acquire(lock);
	usleep(time_us);
	pthread_mutex_unlock(lock);
	usleep(200);
}

static FRAME void *use_shards(void *seed)
{
	for (unsigned int state = (size_t)seed;;)
		hold(&locks[rand_r(&state) % SHARDS], 3000);
	return NULL;
}

static FRAME void *use_decoy(void *unused)
{
	for (;;)
		hold(&decoy_lock, 3000);
	return unused;
}

static FRAME void *use_users(void *unused)
{
	for (;;)
		hold(&locks[0], 3000);
	return unused;
}

static FRAME void *use_orders(void *unused)
{
	for (;;)
		hold(&locks[1], 3000);
	return unused;
}

static void spawn(size_t count, void *(*work)(void *))
{
	pthread_t thread;

	for (; count; count--)
		pthread_create(&thread, NULL, work, (void *)count);
}

int main(int argc, char **argv)
{
	locks = calloc(SHARDS, sizeof(pthread_mutex_t));
	if (argc > 1 && !strcmp(argv[1], "wrapper")) {
		spawn(4, use_users);
		spawn(2, use_orders);
	} else {
		spawn(12, use_shards);
		spawn(2, use_decoy);
	}
	sleep(1);
	_exit(0);
}
