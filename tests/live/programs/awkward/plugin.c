/* A library with a contended lock. Builds with different NAMEs have the same layout. */
#include "stall.h"

#ifndef NAME
#define NAME(word) red_##word
#endif

static pthread_mutex_t NAME(lock);

void plugin_main(void);

static void *NAME(wait)(void *nothing)
{
	pthread_mutex_lock(&NAME(lock));
	pthread_mutex_unlock(&NAME(lock));
	return nothing;
}

FRAME void NAME(hold)(void)
{
	pthread_t thread;

	pthread_mutex_lock(&NAME(lock));
	thread = spawn(NAME(wait), NULL);
	while (__atomic_load_n(&NAME(lock).__data.__lock, __ATOMIC_RELAXED) != 2)
		usleep(1000);
	usleep(10000);
	pthread_mutex_unlock(&NAME(lock));
	pthread_join(thread, NULL);
}

void plugin_main(void)
{
	for (int i = 0; i < 5; i++)
		NAME(hold)();
	NO_TAIL_CALL();
}
