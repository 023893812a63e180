/* Prints the address of a condition variable, and has a thread wait on both of its words. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

static struct {
	pthread_mutex_t mutex;
	pthread_cond_t filled;
} inbox;

static void *await_mail(void *unused)
{
	pthread_mutex_lock(&inbox.mutex);
	while (!pthread_cond_wait(&inbox.filled, &inbox.mutex))
		;
	return unused;
}

int main(void)
{
	pthread_t thread;

	printf("address %ju\n", (uintmax_t)(uintptr_t)&inbox.filled);
	pthread_create(&thread, NULL, await_mail, NULL);
	for (int i = 0; i < 10; i++) {
		usleep(20000);
		pthread_cond_signal(&inbox.filled);
	}
	return 0;
}
