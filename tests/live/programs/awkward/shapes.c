/* Waits under stacks of awkward shapes, each on a lock of its own. */
#include <signal.h>
#include <sys/time.h>

#include "stall.h"

#define REPEATS 10
#define FORKS 12

static pthread_mutex_t deep_lock, wide_lock, signal_lock, other_stack_lock, vdso_lock, tree_lock;
static volatile sig_atomic_t alarms;

FRAME void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
	else
		stall(&deep_lock, 2000);
	NO_TAIL_CALL();
}

/* Larger than any copy of a stack. */
FRAME void wide_frame(void)
{
	char buffer[200000];

	__asm__ volatile("" : : "r"(buffer) : "memory");
	stall(&wide_lock, 2000);
	NO_TAIL_CALL();
}

static void on_signal(int number)
{
	stall(number == SIGUSR1 ? &signal_lock : &other_stack_lock, 2000);
	NO_TAIL_CALL();
}

FRAME void signal_self(int number)
{
	raise(number);
	NO_TAIL_CALL();
}

static void on_alarm(int number)
{
	(void)number;
	stall(&vdso_lock, 500);
	alarms++;
}

FRAME void read_clock(void)
{
	struct timespec now;

	for (int i = 0; i < 100; i++) {
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 500 }, NULL);
		while (alarms == i)
			clock_gettime(CLOCK_MONOTONIC, &now);
	}
}

FRAME void branch(unsigned int path);

FRAME void left(unsigned int path)
{
	branch(path);
	NO_TAIL_CALL();
}

FRAME void right(unsigned int path)
{
	branch(path);
	NO_TAIL_CALL();
}

/* Every path has the same depth and the same leaf, so only the callers tell them apart. */
FRAME void branch(unsigned int path)
{
	if (path == 1)
		stall(&tree_lock, 60);
	else if (path & 1)
		left(path >> 1);
	else
		right(path >> 1);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	static char other_stack[65536];

	(void)argv;
	if (argc > 1) {
		for (unsigned int path = 0; path < 1U << FORKS; path++)
			branch(path | 1U << FORKS);
		tell("paths", 1 << FORKS);
		return 0;
	}
	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
		  NULL);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	for (int i = 0; i < REPEATS; i++) {
		recurse(1000);
		wide_frame();
		signal_self(SIGUSR1);
		signal_self(SIGUSR2);
		usleep(30000);
	}
	read_clock();
	tell("repeats", REPEATS);
	return 0;
}
