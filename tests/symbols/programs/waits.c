/* Threads blocked on all kinds of locks and in awkward frames, and locks inside variables. */
#include <alloca.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

#include "scene.h"

struct shard {
	long hits;
	pthread_mutex_t lock;
};

struct cache {
	char name[24];
	struct shard shards[8];
	union {
		char padding[64];
		pthread_rwlock_t resize;
	};
	int generation;
} cache;

struct shard accounts[4] = { { .hits = 1 } }; /* @accounts */
pthread_mutex_t grid[300][500];		      /* reaches far beyond the file's end */
pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t inherited, robust;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_t main_thread;
static sem_t never;
static volatile int choice = 1, initializing;
static void (*volatile hook)(void);

static inline __attribute__((always_inline)) void inner_step(void)
{
	pthread_mutex_lock(&held); /* @inner_step */
	STAY();
}

static APART void outer_step(void)
{
	inner_step(); /* @outer_step */
	choice++;
}

static APART void ends_in_lock(void)
{
	pthread_mutex_lock(&held); /* @ends_in_lock */
}

static APART void ends_in_jump(void)
{
	ends_in_lock();
}

static APART void other_way(void)
{
	pthread_mutex_lock(&robust);
}

static APART void either_way(void)
{
	if (choice)
		ends_in_lock();
	else
		other_way();
}

static APART void hook_or_lock(void)
{
	if (hook)
		hook();
	else
		ends_in_lock();
}

static APART __attribute__((noreturn)) void stop_for_ever(void)
{
	for (;;)
		pause();
}

static APART void ends_in_noreturn(void)
{
	stop_for_ever(); /* @ends_in_noreturn */
}

static APART void initialize(void)
{
	initializing = 1;
	stop_for_ever();
}

static void await_initializer(void)
{
	while (!initializing)
		sched_yield();
}

static APART void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
	else
		outer_step();
	STAY();
}

static APART void on_signal(int number)
{
	outer_step();
	choice = number;
}

static APART void realigned(void)
{
	__attribute__((aligned(128))) volatile unsigned char line[128];
	volatile char *more = alloca(choice * 100);

	line[0] = more[0] = 1;
	outer_step();
	choice = line[0];
}

static APART void lock_in_an_hour(void)
{
	struct timespec deadline = { .tv_sec = time(NULL) + 3600 };

	pthread_mutex_timedlock(&held, &deadline);
}

#define ACTOR(name, action)                                                                        \
	static APART void *name(void *nothing)                                                     \
	{                                                                                          \
		ENTER();                                                                           \
		action;                                                                            \
		STAY();                                                                            \
		return nothing;                                                                    \
	}

ACTOR(plain, outer_step())
ACTOR(jumper, ends_in_jump())
ACTOR(chooser, either_way())
ACTOR(hooked, hook_or_lock())
ACTOR(quitter, ends_in_noreturn())
ACTOR(signalled, raise(SIGUSR1))
ACTOR(aligner, realigned())
ACTOR(timed, lock_in_an_hour())
ACTOR(joiner, pthread_join(main_thread, NULL))
ACTOR(sem_waiter, sem_wait(&never))
ACTOR(recurser, recurse(200))
ACTOR(once_runner, pthread_once(&once, initialize))
ACTOR(once_waiter, (await_initializer(), pthread_once(&once, initialize)))
ACTOR(pi_waiter, pthread_mutex_lock(&inherited))
ACTOR(robust_waiter, pthread_mutex_lock(&robust))

static APART void tell_variables(void)
{
	static pthread_mutex_t local_lock;

	TELL_ADDRESS(cache.shards[3].lock);
	TELL_ADDRESS(cache.resize);
	TELL_ADDRESS(cache.generation);
	TELL_ADDRESS(accounts[1].lock);
	TELL_ADDRESS(grid[299][7]);
	TELL_ADDRESS(held);
	TELL_ADDRESS(local_lock);
	tell("heap", (unsigned long)sbrk(0));
}

static void hold_locks(void)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&inherited, &attributes);
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&robust, &attributes);
	pthread_mutex_lock(&held);
	pthread_mutex_lock(&inherited);
	pthread_mutex_lock(&robust);
}

/* With an argument, the main thread exits. */
int main(int argc, char **argv)
{
	void *(*const actors[])(void *) = {
		plain,	     jumper,	  chooser,   hooked,	    quitter,
		signalled,   aligner,	  timed,     joiner,	    sem_waiter,
		once_runner, once_waiter, pi_waiter, robust_waiter, recurser,
	};
	size_t count = argv[1] ? 1 : sizeof(actors) / sizeof(actors[0]);

	main_thread = pthread_self();
	hook = argc > 2 ? other_way : NULL;
	sem_init(&never, 0, 0);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	hold_locks();
	for (size_t i = 0; i < count; i++)
		start(actors[i]);
	tell_variables();
	TELL_THREAD();
	ready();
	if (argc > 1)
		syscall(SYS_exit, 0);
	outer_step();
	return choice;
}
