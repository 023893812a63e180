/* A thread on each of two CPUs, contending for one well-known spinlock after another. */
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "stall.h"

/* Rounds in which both threads ran, so that a busy machine only makes this take longer. */
#define OVERLAPS 3000

static atomic_int overlaps;
static atomic_uint rounds[2];
static pid_t main_tid;
static int file;

FRAME void change_handler(void)
{
	signal(SIGUSR1, SIG_IGN);
	NO_TAIL_CALL();
}

FRAME void try_futex(void)
{
	static uint32_t word;

	syscall(SYS_futex, &word, FUTEX_CMP_REQUEUE_PRIVATE, 1, 0, &word, 0);
	NO_TAIL_CALL();
}

FRAME void renice(void)
{
	static _Thread_local int nice;

	setpriority(PRIO_PROCESS, main_tid, nice ^= 1);
	NO_TAIL_CALL();
}

FRAME void lock_file(void)
{
	fcntl(file, F_SETLK, &(struct flock){ .l_type = F_RDLCK });
	NO_TAIL_CALL();
}

static void *contend(void *second)
{
	static void (*const actions[])(void) = { lock_file, change_handler, try_futex, renice };
	int self = second != NULL, now;

	workload_pin(self);
	while ((now = overlaps / OVERLAPS) < 4) {
		unsigned int before = rounds[!self];

		for (int i = 0; i < 8; i++)
			actions[now]();
		rounds[self]++;
		overlaps += rounds[!self] != before;
	}
	return NULL;
}

int main(void)
{
	pthread_t other;

	main_tid = gettid();
	file = memfd_create("locked", 0);
	alarm(30);
	other = spawn(contend, &other);
	contend(NULL);
	pthread_join(other, NULL);
	return 0;
}
