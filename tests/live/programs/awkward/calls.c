/* Waits in each of the kernel's ways, on a word for each, and tells how long they took. */
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "stall.h"

#define NR_FUTEX_WAIT 455
#define WAIT_US 50000
#define PRIVATE_WORD (FUTEX_32 | FUTEX_PRIVATE_FLAG)

static uint32_t plain_word, bitset_word, pi_word, pi2_word, requeue_word, changed_word;
static uint32_t vector_first_word, vector_second_word, new_word, restarted_word;
static pid_t main_tid;

static long futex(uint32_t *word, int operation, uint32_t value, const struct timespec *timeout)
{
	return syscall(SYS_futex, word, operation | FUTEX_PRIVATE_FLAG, value, timeout, &pi_word,
		       FUTEX_BITSET_MATCH_ANY);
}

static long monotonic_ns(void)
{
	struct timespec now = in_us(CLOCK_MONOTONIC, 0);

	return now.tv_sec * 1000000000 + now.tv_nsec;
}

#define TIME(word, call)                                                                           \
	do {                                                                                       \
		long began_ns = monotonic_ns();                                                    \
		if ((call) >= 0 || errno != ENOSYS)                                                \
			tell(#word, monotonic_ns() - began_ns);                                    \
	} while (0)

#define SOON(clock) ((struct timespec[]){ in_us(clock, WAIT_US) })

static void *time_out(void *nothing)
{
	TIME(plain_word,
	     futex(&plain_word, FUTEX_WAIT, 0, &(struct timespec){ 0, WAIT_US * 1000 }));
	TIME(bitset_word, futex(&bitset_word, FUTEX_WAIT_BITSET, 0, SOON(CLOCK_MONOTONIC)));
	TIME(pi_word, futex(&pi_word, FUTEX_LOCK_PI, 0, SOON(CLOCK_REALTIME)));
	TIME(pi2_word, futex(&pi2_word, FUTEX_LOCK_PI2, 0, SOON(CLOCK_MONOTONIC)));
	TIME(requeue_word, futex(&requeue_word, FUTEX_WAIT_REQUEUE_PI, 0, SOON(CLOCK_MONOTONIC)));
	TIME(new_word, syscall(NR_FUTEX_WAIT, &new_word, 0, FUTEX_BITSET_MATCH_ANY, PRIVATE_WORD,
			       SOON(CLOCK_MONOTONIC), CLOCK_MONOTONIC));
	futex(&changed_word, FUTEX_WAIT, 1, NULL);
	return nothing;
}

static void *wake_second(void *nothing)
{
	await_state(main_tid, 'S');
	usleep(WAIT_US);
	while (!futex(&vector_second_word, FUTEX_WAKE, 1, NULL))
		usleep(1000);
	return nothing;
}

static void wait_for_either(void)
{
	struct futex_waitv words[] = {
		{ .uaddr = (uintptr_t)&vector_first_word, .flags = PRIVATE_WORD },
		{ .uaddr = (uintptr_t)&vector_second_word, .flags = PRIVATE_WORD },
	};
	pthread_t waker = spawn(wake_second, NULL);

	TIME(vector_second_word, syscall(SYS_futex_waitv, words, 2, 0, NULL, 0));
	pthread_join(waker, NULL);
}

/* A timed wait that is stopped goes on as restart_syscall. */
FRAME void be_stopped(void)
{
	pid_t child = fork();

	if (!child) {
		futex(&restarted_word, FUTEX_WAIT, 0, &(struct timespec){ 60, 0 });
		_exit(1);
	}
	await_state(child, 'S');
	kill(child, SIGSTOP);
	await_state(child, 'T');
	kill(child, SIGCONT);
	await_state(child, 'S');
	TIME(restarted_word, usleep(4 * WAIT_US));
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

int main(void)
{
	pi_word = pi2_word = main_tid = gettid();
	pthread_join(spawn(time_out, NULL), NULL);
	wait_for_either();
	be_stopped();
	return 0;
}
