/* Threads allocate blocks that are too large for an allocator's per-thread caches. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define BLOCKS 16

__attribute__((noinline)) static void build_response(void)
{
	void *volatile blocks[BLOCKS];

	for (int i = 0; i < BLOCKS; i++)
		blocks[i] = malloc(300000 + 40000 * i);
	for (int i = 0; i < BLOCKS; i++)
		free(blocks[i]);
}

static void *serve(void *unused)
{
	for (;;)
		build_response();
	return unused;
}

int main(void)
{
	pthread_t thread;

	for (int i = 0; i < 6; i++)
		pthread_create(&thread, NULL, serve, NULL);
	usleep(500000);
	_exit(0);
}
