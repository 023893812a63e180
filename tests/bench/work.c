/*
 * Work for the benchmarks: `work KIND [THREADS LOCKS STACKS]`. For each line of input, a number of
 * milliseconds, it works that long and prints its operations per second. Its threads live on in
 * between, so that one process serves every tracer.
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workloads/harness/workload.h"

/* With the futex call, the thread's function and libc's two, a hand-off is 17 frames deep. */
#define HAND_OFF_DEPTH 12
#define THREAD_STACK_BYTES (128UL * 1024)

static atomic_bool is_running;
static atomic_long operations;
static pthread_barrier_t gate;
static long (*work)(int index);

static atomic_int turn;
static int pipe_fds[2];
static pthread_mutex_t *locks;
static int thread_count, lock_count, stack_count;
static atomic_long tickets;

static void pin(int nth)
{
	cpu_set_t allowed, one;

	sched_getaffinity(getpid(), sizeof(allowed), &allowed);
	nth %= CPU_COUNT(&allowed);
	CPU_ZERO(&one);
	for (int cpu = 0; !CPU_COUNT(&one); cpu++)
		if (CPU_ISSET(cpu, &allowed) && !nth--)
			CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}

/* One hand-off is a wake, a wait and a switch. Thread 0 ends the game with a turn of 2. */
FRAME long pass_turns(int index, int depth)
{
	volatile char locals[48];
	long count = 0;

	locals[0] = 0;
	if (depth)
		return pass_turns(index, depth - 1) + locals[0];
	for (;; count++) {
		while (turn == !index)
			syscall(SYS_futex, &turn, FUTEX_WAIT_PRIVATE, !index, NULL);
		if (turn == 2)
			break;
		turn = index || is_running ? !index : 2;
		syscall(SYS_futex, &turn, FUTEX_WAKE_PRIVATE, 1);
	}
	return count;
}

static long hand_off(int index)
{
	pin(0);
	return pass_turns(index, HAND_OFF_DEPTH);
}

static long pipe_storm(int index)
{
	char message[128] = { 0 };
	long count = 0;

	for (pin(index); is_running; count++)
		if (write(pipe_fds[1], message, sizeof(message)) < 0 ||
		    read(pipe_fds[0], message, sizeof(message)) < 0)
			exit(1);
	return count;
}

static long dup_storm(int index)
{
	long count = 0;

	for (pin(index); is_running; count++)
		close(dup(pipe_fds[0]));
	return count;
}

static long call_getppid(int index)
{
	long count = 0;

	for (pin(index); is_running; count++)
		syscall(SYS_getppid);
	return count;
}

/* As deep as a hand-off. */
FRAME long take_alone(int depth)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	volatile char locals[48];
	long count = 0;

	locals[0] = 0;
	if (depth)
		return take_alone(depth - 1) + locals[0];
	for (; is_running; count++) {
		pthread_mutex_lock(&lock);
		pthread_mutex_unlock(&lock);
	}
	return count;
}

static long uncontended(int index)
{
	pin(index);
	return take_alone(HAND_OFF_DEPTH);
}

static void descend(pthread_mutex_t *lock, long path);

FRAME void go_left(pthread_mutex_t *lock, long path)
{
	descend(lock, path);
	NO_TAIL_CALL();
}

FRAME void go_right(pthread_mutex_t *lock, long path)
{
	descend(lock, path);
	__asm__ volatile("nop");
}

/* Each path is a stack of its own. */
FRAME void descend(pthread_mutex_t *lock, long path)
{
	if (path > 1) {
		(path % 2 ? go_left : go_right)(lock, path / 2);
	} else {
		pthread_mutex_lock(lock);
		sleep_us(25UL * thread_count);
		pthread_mutex_unlock(lock);
	}
	NO_TAIL_CALL();
}

/* Two threads in a row take the same lock, so that the second waits. The rate is about constant. */
static long many_locks(int index)
{
	long count = 0;

	for ((void)index; is_running; count++) {
		long pair = tickets++ / 2;

		descend(&locks[pair % lock_count], stack_count + pair % stack_count);
	}
	return count;
}

static void *worker(void *index)
{
	for (;;) {
		pthread_barrier_wait(&gate);
		operations += work((int)(intptr_t)index);
		pthread_barrier_wait(&gate);
	}
	return NULL;
}

static bool choose(int argc, char **argv)
{
	static const struct {
		const char *name;
		long (*work)(int index);
		int threads;
	} kinds[] = { { "hand-off", hand_off, 2 },	 { "pipe", pipe_storm, 4 },
		      { "dup", dup_storm, 4 },		 { "getppid", call_getppid, 1 },
		      { "uncontended", uncontended, 1 }, { "many", many_locks, 0 } };

	for (size_t i = 0; argc > 1 && i < sizeof(kinds) / sizeof(*kinds); i++) {
		if (!strcmp(argv[1], kinds[i].name)) {
			work = kinds[i].work;
			thread_count = kinds[i].threads;
		}
	}
	if (work == many_locks && argc == 5) {
		thread_count = (int)strtol(argv[2], NULL, 10);
		lock_count = (int)strtol(argv[3], NULL, 10);
		stack_count = (int)strtol(argv[4], NULL, 10);
		locks = lock_count > 0 && stack_count > 0
				? calloc(lock_count, sizeof(pthread_mutex_t))
				: NULL;
		return locks && thread_count > 0;
	}
	return thread_count;
}

int main(int argc, char **argv)
{
	pthread_attr_t attributes;
	pthread_t thread;
	char line[32];

	if (!choose(argc, argv) || pipe(pipe_fds)) {
		fputs("usage: work hand-off|pipe|dup|getppid|uncontended|many THREADS LOCKS STACKS\n",
		      stderr);
		return 2;
	}
	pthread_barrier_init(&gate, NULL, thread_count + 1);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	for (intptr_t i = 0; i < thread_count; i++)
		if (pthread_create(&thread, &attributes, worker, (void *)i)) // NOLINT
			return 1;
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t began_ns = now_ns();

		operations = 0;
		turn = 0;
		is_running = true;
		pthread_barrier_wait(&gate);
		sleep_us(1000 * strtoull(line, NULL, 10));
		is_running = false;
		pthread_barrier_wait(&gate);
		printf("%f\n", 1e9 * (double)operations / (double)(now_ns() - began_ns));
		fflush(stdout);
	}
	return 0;
}
