/*
 * Rare long sleeps among frequent short ones, at the same instruction and the same depth of stack.
 * It prints the time that it measured for each kind.
 *
 *   callers      two functions sleep under one lock, for which other threads wait
 *   descriptors  one function reads from a timer, briefly, and now and then from a pipe
 */
#include <semaphore.h>
#include <sys/timerfd.h>

#include "stall.h"

#define ROUNDS 4
#define SHORT_SLEEPS 300
#define SHORT_US 200
#define LONG_US 100000

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_done;
static int pipe_fds[2];
static sem_t is_hungry;

static long clock_ns(void)
{
	struct timespec time = in_us(CLOCK_MONOTONIC, 0);

	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline __attribute__((always_inline)) long sleep_with_lock(long us)
{
	long slept_ns;

	pthread_mutex_lock(&table_lock);
	slept_ns = -clock_ns();
	usleep(us);
	slept_ns += clock_ns();
	pthread_mutex_unlock(&table_lock);
	return slept_ns;
}

FRAME long touch_up(void)
{
	return sleep_with_lock(SHORT_US);
}

FRAME long start_over(void)
{
	return sleep_with_lock(LONG_US);
}

static void *look_up(void *unused)
{
	while (!is_done) {
		pthread_mutex_lock(&table_lock);
		pthread_mutex_unlock(&table_lock);
		usleep(SHORT_US);
	}
	return unused;
}

static void sleep_in_two_callers(void)
{
	pthread_t readers[] = { spawn(look_up, NULL), spawn(look_up, NULL) };
	long short_ns = 0, long_ns = 0;

	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < SHORT_SLEEPS; i++) {
			short_ns += touch_up();
			usleep(SHORT_US / 2);
		}
		long_ns += start_over();
	}
	is_done = true;
	pthread_join(readers[0], NULL);
	pthread_join(readers[1], NULL);
	tell("short_ns", short_ns);
	tell("long_ns", long_ns);
}

static void *feed_pipe(void *unused)
{
	for (int round = 0; round < ROUNDS; round++) {
		sem_wait(&is_hungry);
		usleep(LONG_US);
		if (write(pipe_fds[1], &round, sizeof(round)) < 0)
			abort();
	}
	return unused;
}

FRAME long receive(int fd)
{
	long began_ns = clock_ns(), bytes;

	if (read(fd, &bytes, sizeof(bytes)) < 0)
		abort();
	return clock_ns() - began_ns;
}

static void sleep_on_two_descriptors(void)
{
	const struct timespec period = { .tv_nsec = SHORT_US * 1000L };
	int timer_fd = timerfd_create(CLOCK_MONOTONIC, 0);
	long spent_ns[2] = { 0 };

	if (pipe(pipe_fds) || sem_init(&is_hungry, 0, 0) ||
	    timerfd_settime(timer_fd, 0, &(struct itimerspec){ period, period }, NULL))
		abort();
	spawn(feed_pipe, NULL);
	for (int i = 1; i <= ROUNDS * SHORT_SLEEPS; i++) {
		volatile bool is_long = i % SHORT_SLEEPS == 0;

		if (is_long)
			sem_post(&is_hungry);
		spent_ns[is_long] += receive(is_long ? pipe_fds[0] : timer_fd);
	}
	tell("short_ns", spent_ns[false]);
	tell("long_ns", spent_ns[true]);
}

int main(int argc, char **argv)
{
	if (!strcmp(argv[argc - 1], "callers"))
		sleep_in_two_callers();
	else
		sleep_on_two_descriptors();
	return 0;
}
