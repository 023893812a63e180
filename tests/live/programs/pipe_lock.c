/*
 * A lock that is a byte in a pipe. With an argument, its holder waits for a line before it lets go.
 */
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define QUICK_THREADS 4
#define ROUNDS 100

static int token[2];
static _Atomic long waited_ns;
static _Atomic int is_done;

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static __attribute__((noinline)) void take_token(void)
{
	long since_ns = now_ns();
	char byte;

	if (read(token[0], &byte, 1) != 1)
		_exit(1);
	waited_ns += now_ns() - since_ns;
}

static __attribute__((noinline)) void give_token(void)
{
	if (write(token[1], "", 1) != 1)
		_exit(1);
}

static void *quick_user(void *unused)
{
	for (; !is_done; usleep(1000)) {
		take_token();
		give_token();
	}
	return unused;
}

static __attribute__((noinline)) void slow_user(int waits_for_line)
{
	if (waits_for_line) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	for (int i = 0; i < (waits_for_line ? 1 : ROUNDS); i++) {
		usleep(10000);
		give_token();
		usleep(2000);
		take_token();
	}
	is_done = 1;
	give_token();
	__asm__ volatile("");
}

int main(int argc, char **argv)
{
	pthread_t threads[QUICK_THREADS];

	(void)argv;
	if (pipe(token))
		return 1;
	for (int i = 0; i < QUICK_THREADS; i++)
		pthread_create(&threads[i], NULL, quick_user, NULL);
	slow_user(argc > 1);
	for (int i = 0; i < QUICK_THREADS; i++)
		pthread_join(threads[i], NULL);
	printf("truth: wait_ns=%ld\n", waited_ns);
	return 0;
}
