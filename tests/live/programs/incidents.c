/* Hangs, spikes and libc's hidden locks. The argument is the name of a scene. */
#include "workloads/harness/workload.h"

#include <inttypes.h>
#include <link.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SCENE_US 1000000

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Atomic pid_t sleeper;
static const char *scene;

static pthread_t spawn(void *(*thread_main)(void *))
{
	pthread_t thread;

	workload_check(pthread_create(&thread, NULL, thread_main, NULL), "start a thread");
	return thread;
}

static void ready(void)
{
	printf("ready\n");
	fflush(stdout);
}

FRAME void *retire(void *unused)
{
	sleeper = gettid();
	pthread_mutex_lock(&pool_lock);
	pthread_mutex_unlock(&pool_lock);
	return unused;
}

FRAME void join_under_lock(void)
{
	pthread_mutex_lock(&pool_lock);

	pthread_t worker = spawn(retire);

	workload_await_sleep(&sleeper);
	ready();
	pthread_join(worker, NULL);
	NO_TAIL_CALL();
}

FRAME void *update(void *unused)
{
	sleeper = gettid();
	pthread_rwlock_wrlock(&index_lock);
	return unused;
}

FRAME void read_twice(void)
{
	pthread_rwlock_rdlock(&index_lock);
	spawn(update);
	workload_await_sleep(&sleeper);
	ready();
	pthread_rwlock_rdlock(&index_lock);
	NO_TAIL_CALL();
}

FRAME void on_signal(int number)
{
	(void)number;
	ready(); // NOLINT(bugprone-signal-handler,cert-sig30-c): the fault that is staged.
	retire(NULL);
	NO_TAIL_CALL();
}

FRAME void lock_in_handler(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	pthread_mutex_lock(&pool_lock);
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

FRAME void *hold_for_ever(void *unused)
{
	pthread_mutex_lock(&pool_lock);
	sleeper = gettid();
	pause();
	return unused;
}

FRAME void fork_under_lock(void)
{
	spawn(hold_for_ever);
	workload_await_sleep(&sleeper);
	if (fork())
		pause();
	ready();
	retire(NULL);
	NO_TAIL_CALL();
}

/*
 * The kernel hands on a priority-inheriting mutex by writing the waiter's id into it, and then
 * wakes that waiter. This stays at the moment between the two.
 */
FRAME void hand_on(void)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	workload_check(pthread_mutex_init(&pool_lock, &attributes), "create the mutex");
	pthread_mutex_lock(&pool_lock);
	spawn(retire);
	workload_await_sleep(&sleeper);
	pool_lock.__data.__lock = (int)(FUTEX_WAITERS | sleeper);
	ready();
	pause();
}

/* It hangs, and then ends with its threads still waiting. */
FRAME void exit_while_waiting(void)
{
	pthread_mutex_lock(&pool_lock);
	spawn(retire);
	sleep_us(SCENE_US / 4);
}

FRAME void refresh(void)
{
	pthread_mutex_lock(&pool_lock);
	sleep_us(2000);
	pthread_mutex_unlock(&pool_lock);
	NO_TAIL_CALL();
}

FRAME void snapshot(void)
{
	struct timespec now;

	pthread_mutex_lock(&pool_lock);
	clock_gettime(CLOCK_REALTIME, &now);
	sleep_us(150000);
	pthread_mutex_unlock(&pool_lock);
	truth_print(NULL, "snapshot_unix_ns=%" PRIu64,
		    (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec);
}

static void *look_up_often(void *unused)
{
	for (;; sleep_us(1000))
		retire(unused);
	return NULL;
}

/* The short holds cause more waiting in all than the long ones, and one follows each of those. */
FRAME void spike(void)
{
	for (int i = 0; i < 4; i++)
		spawn(look_up_often);
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < 150; i++, sleep_us(1000))
			refresh();
		if (round < 2)
			snapshot();
	}
}

FRAME void hold_pool(uint64_t hold_us)
{
	pthread_mutex_lock(&pool_lock);
	sleep_us(hold_us);
	pthread_mutex_unlock(&pool_lock);
	NO_TAIL_CALL();
}

/* The short holds and the long one have the same stack. */
FRAME void uneven(void)
{
	for (int i = 0; i < 4; i++)
		spawn(look_up_often);
	for (volatile int i = 0; i < 200; i++, sleep_us(1000))
		hold_pool(i == 100 ? 150000 : 2000);
}

static int visit_object(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)info, (void)size, (void)unused;
	compute_steps(20000);
	return 0;
}

FRAME void *call_libc(void *unused)
{
	struct tm fields;

	for (const time_t when = 1700000000;;) {
		if (!strcmp(scene, "rand"))
			rand(); // NOLINT(cert-msc30-c,cert-msc50-cpp): its lock is the subject.
		else if (!strcmp(scene, "localtime_r"))
			localtime_r(&when, &fields);
		else
			dl_iterate_phdr(visit_object, NULL);
	}
	return unused;
}

FRAME void share_libc(void)
{
	for (int i = 0; i < 4; i++)
		spawn(call_libc);
	sleep_us(SCENE_US / 2);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {
		{ "join", join_under_lock },	{ "read-twice", read_twice },
		{ "signal", lock_in_handler },	{ "fork", fork_under_lock },
		{ "exit", exit_while_waiting }, { "spike", spike },
		{ "uneven", uneven },		{ "rand", share_libc },
		{ "localtime_r", share_libc },	{ "dl_iterate_phdr", share_libc },
		{ "hand-on", hand_on },
	};

	scene = argv[argc - 1];
	for (size_t i = 0; i < sizeof(scenes) / sizeof(*scenes); i++)
		if (!strcmp(scene, scenes[i].name))
			scenes[i].play();
	fflush(stdout);
	_exit(0);
}
