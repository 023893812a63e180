/*
 * Each broadcast lets eight subscribers go, and each then holds the mutex for a millisecond. Prints
 * the sum of their times from when the first had the mutex until they had it, and apart from that
 * the lag since the broadcast, which began at some point in it.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define SUBSCRIBERS 8
#define ROUNDS 30

static pthread_mutex_t topic_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t topic_changed = PTHREAD_COND_INITIALIZER;
static _Atomic int subscribed;
static int version, arrived;
static uint64_t first_ns, waited_ns, lag_ns, published_ns;

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

__attribute__((noinline)) static void consume(int seen)
{
	pthread_mutex_lock(&topic_lock);
	subscribed++;
	while (version == seen)
		pthread_cond_wait(&topic_changed, &topic_lock);
	/* The first finds the mutex free. */
	if (arrived++ % SUBSCRIBERS) {
		waited_ns += now_ns() - first_ns;
		lag_ns += first_ns - published_ns;
	} else {
		first_ns = now_ns();
	}
	usleep(1000);
	pthread_mutex_unlock(&topic_lock);
	/* So that no subscriber comes back for the mutex while the others still queue for it. */
	usleep(20000);
}

static void *subscribe(void *unused)
{
	for (int round = 0; round < ROUNDS; round++)
		consume(round);
	return unused;
}

int main(void)
{
	pthread_t threads[SUBSCRIBERS];

	for (int i = 0; i < SUBSCRIBERS; i++)
		pthread_create(&threads[i], NULL, subscribe, NULL);
	for (int round = 1; round <= ROUNDS; round++) {
		while (subscribed < round * SUBSCRIBERS)
			usleep(1000);
		usleep(round == 1 ? 200000 : 5000);
		pthread_mutex_lock(&topic_lock);
		version++;
		published_ns = now_ns();
		pthread_mutex_unlock(&topic_lock);
		pthread_cond_broadcast(&topic_changed);
	}
	for (int i = 0; i < SUBSCRIBERS; i++)
		pthread_join(threads[i], NULL);
	fprintf(stderr, "waited_ns=%llu lag_ns=%llu\n", (unsigned long long)waited_ns,
		(unsigned long long)lag_ns);
	return 0;
}
