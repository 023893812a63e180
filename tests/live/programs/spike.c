/*
 * Usage: spike SECONDS FROM TO. Two threads share steady_lock all the time, and two others share
 * burst_lock between those seconds. Built with -DFIXED, burst_lock is not held over the sleep, and
 * all code and data move.
 */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifdef FIXED
char padding[4096] = { 1 };
#endif
static pthread_mutex_t steady_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t burst_lock = PTHREAD_MUTEX_INITIALIZER;
static double start_s, end_s, from_s, to_s;

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9 - start_s;
}

static void *burst(void *unused)
{
	usleep((useconds_t)(from_s * 1e6));
	while (now_s() < to_s) {
		pthread_mutex_lock(&burst_lock);
#ifdef FIXED
		pthread_mutex_unlock(&burst_lock);
		usleep(10000);
#else
		usleep(10000);
		pthread_mutex_unlock(&burst_lock);
#endif
		usleep(100);
	}
	return unused;
}

static void *steady(void *unused)
{
	while (now_s() < end_s) {
		pthread_mutex_lock(&steady_lock);
		usleep(10000);
		pthread_mutex_unlock(&steady_lock);
		usleep(5000);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[4];

	if (argc != 4)
		return 2;
	end_s = strtod(argv[1], NULL);
	from_s = strtod(argv[2], NULL);
	to_s = strtod(argv[3], NULL);
	start_s = now_s();
	for (int i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, i < 2 ? steady : burst, NULL);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
