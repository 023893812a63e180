/* One thread waits for a mutex that is never released. Three park on a word that is 2 as well. */
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *lock(void *unused)
{
	pthread_mutex_lock(&mutex);
	return unused;
}

static void *park(void *unused)
{
	volatile int state = 2;

	while (state == 2)
		syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, 2, NULL);
	return unused;
}

int main(void)
{
	pthread_t thread;

	pthread_mutex_lock(&mutex);
	for (int i = 0; i < 4; i++)
		pthread_create(&thread, NULL, i ? park : lock, NULL);
	return pause();
}
