/* Takes locks in every way, and logs each hold. The argument is the name of a scene. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline)) static
#define ROUNDS 200
#define HOLD_NS 100000ULL
#define MS 1000000ULL

struct log {
	const char *name;
	_Atomic uint64_t count;
	_Atomic uint64_t total_ns;
	uint64_t around_ns; /* with the calls that take and release it */
};

pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER, tried = PTHREAD_MUTEX_INITIALIZER,
		timed = PTHREAD_MUTEX_INITIALIZER, awaited = PTHREAD_MUTEX_INITIALIZER,
		shared = PTHREAD_MUTEX_INITIALIZER, recursive, checked, inheriting;
pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER, read_only = PTHREAD_RWLOCK_INITIALIZER;
pthread_spinlock_t spun;
mtx_t standard;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static struct log shared_log = { .name = "shared" };

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static struct timespec in_ms(uint64_t count)
{
	struct timespec time;

	clock_gettime(CLOCK_REALTIME, &time);
	time.tv_nsec += (long)(count * MS);
	time.tv_sec += time.tv_nsec / (long)(1000 * MS);
	time.tv_nsec %= (long)(1000 * MS);
	return time;
}

static void work(struct log *log, uint64_t length_ns)
{
	uint64_t began_ns = now_ns(), ended_ns;

	while ((ended_ns = now_ns()) < began_ns + length_ns)
		continue;
	log->count++;
	log->total_ns += ended_ns - began_ns;
}

static void tell(struct log *log)
{
	printf("truth: lock=%s count=%" PRIu64 " total_ns=%" PRIu64 " around_ns=%" PRIu64 "\n",
	       log->name, (uint64_t)log->count, (uint64_t)log->total_ns, log->around_ns);
}

static void expect(int result, int expected)
{
	if (result != expected)
		abort();
}

static pthread_t spawn(void *(*thread_main)(void *))
{
	pthread_t thread;

	expect(pthread_create(&thread, NULL, thread_main, NULL), 0);
	return thread;
}

static void run_twice_at_once(void *(*thread_main)(void *))
{
	pthread_t other = spawn(thread_main);

	thread_main(NULL);
	pthread_join(other, NULL);
}

FRAME void use_plain(struct log *log)
{
	pthread_mutex_lock(&plain);
	work(log, HOLD_NS);
	expect(pthread_mutex_unlock(&plain), 0);
}

FRAME void use_tried(struct log *log)
{
	expect(pthread_mutex_trylock(&tried), 0);
	work(log, HOLD_NS);
	expect(pthread_mutex_unlock(&tried), 0);
}

FRAME void use_timed(struct log *log)
{
	struct timespec deadline = in_ms(100);

	expect(pthread_mutex_timedlock(&timed, &deadline), 0);
	work(log, HOLD_NS);
	expect(pthread_mutex_unlock(&timed), 0);
}

/* The probes on calls inside a hold are part of it, so these two measure around those. */
FRAME void use_recursive(struct log *log)
{
	pthread_mutex_lock(&recursive);
	log->total_ns -= now_ns();
	pthread_mutex_lock(&recursive);
	pthread_mutex_unlock(&recursive);
	log->total_ns += now_ns();
	work(log, HOLD_NS);
	expect(pthread_mutex_unlock(&recursive), 0);
}

FRAME void use_checked(struct log *log)
{
	struct timespec past = { 0 };

	pthread_mutex_lock(&checked);
	log->total_ns -= now_ns();
	expect(pthread_mutex_lock(&checked), EDEADLK);
	expect(!pthread_mutex_trylock(&checked) || !pthread_mutex_timedlock(&checked, &past), 0);
	log->total_ns += now_ns();
	work(log, HOLD_NS);
	expect(pthread_mutex_unlock(&checked), 0);
}

FRAME void use_inheriting(struct log *log)
{
	pthread_mutex_lock(&inheriting);
	work(log, HOLD_NS);
	expect(pthread_mutex_unlock(&inheriting), 0);
}

FRAME void use_awaited(struct log *log)
{
	struct timespec deadline = in_ms(1);

	pthread_mutex_lock(&awaited);
	work(log, HOLD_NS);
	expect(pthread_cond_timedwait(&never, &awaited, &deadline), ETIMEDOUT);
	work(log, HOLD_NS);
	expect(pthread_mutex_unlock(&awaited), 0);
}

FRAME void use_written(struct log *log)
{
	pthread_rwlock_wrlock(&written);
	work(log, HOLD_NS);
	expect(pthread_rwlock_unlock(&written), 0);
}

FRAME void use_read_only(struct log *log)
{
	pthread_rwlock_rdlock(&read_only);
	work(log, HOLD_NS);
	expect(pthread_rwlock_unlock(&read_only), 0);
}

FRAME void use_spun(struct log *log)
{
	pthread_spin_lock(&spun);
	work(log, HOLD_NS);
	expect(pthread_spin_unlock(&spun), 0);
}

FRAME void use_standard(struct log *log)
{
	expect(mtx_lock(&standard), thrd_success);
	work(log, HOLD_NS);
	expect(mtx_unlock(&standard), thrd_success);
}

static void make_mutex(pthread_mutex_t *mutex, int type, int protocol)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, type);
	pthread_mutexattr_setprotocol(&attributes, protocol);
	pthread_mutex_init(mutex, &attributes);
}

static void every_kind(void)
{
#define USE(name)                                                                                  \
	{                                                                                          \
#name, use_##name                                                                  \
	}
	static const struct {
		const char *name;
		void (*use)(struct log *log);
	} uses[] = { USE(plain),      USE(tried),   USE(timed),	  USE(recursive),
		     USE(checked),    USE(awaited), USE(written), USE(read_only),
		     USE(inheriting), USE(spun),    USE(standard) };

	make_mutex(&recursive, PTHREAD_MUTEX_RECURSIVE, PTHREAD_PRIO_NONE);
	make_mutex(&checked, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_NONE);
	make_mutex(&inheriting, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_INHERIT);
	pthread_spin_init(&spun, 0);
	expect(mtx_init(&standard, mtx_plain), thrd_success);
	for (size_t i = 0; i < sizeof(uses) / sizeof(*uses); i++) {
		struct log log = { .name = uses[i].name, .around_ns = -now_ns() };

		for (int round = 0; round < ROUNDS; round++)
			uses[i].use(&log);
		log.around_ns += now_ns();
		tell(&log);
	}
}

FRAME void *share(void *unused)
{
	for (int round = 0; round < 20; round++) {
		pthread_barrier_wait(&barrier);
		pthread_mutex_lock(&shared);
		usleep(10000);
		pthread_mutex_unlock(&shared);
	}
	return unused;
}

FRAME void *read_together(void *unused)
{
	uint64_t began_ns;

	pthread_barrier_wait(&barrier);
	pthread_rwlock_rdlock(&read_only);
	began_ns = now_ns();
	usleep(200000);
	shared_log.total_ns += now_ns() - began_ns;
	pthread_rwlock_unlock(&read_only);
	return unused;
}

static void together(void)
{
	run_twice_at_once(share);
	run_twice_at_once(read_together);
	tell(&shared_log);
}

FRAME void *exit_with_lock(void *unused)
{
	pthread_mutex_lock(&tried);
	usleep(50000);
	return unused;
}

FRAME void *release_for_another(void *unused)
{
	usleep(50000);
	pthread_spin_unlock(&spun);
	return unused;
}

static void unlock_awaited(void *unused)
{
	(void)unused;
	printf("truth: cleaned_up=1\n");
	pthread_mutex_unlock(&awaited);
}

FRAME void *await_cancellation(void *unused)
{
	pthread_mutex_lock(&awaited);
	pthread_cleanup_push(unlock_awaited, NULL);
	for (;;)
		pthread_cond_wait(&never, &awaited);
	pthread_cleanup_pop(1);
	return unused;
}

FRAME void unreleased(void)
{
	pthread_t cancelled = spawn(await_cancellation);

	pthread_mutex_lock(&plain);
	pthread_spin_init(&spun, 0);
	pthread_spin_lock(&spun);
	pthread_join(spawn(release_for_another), NULL);
	pthread_join(spawn(exit_with_lock), NULL);
	pthread_cancel(cancelled);
	pthread_join(cancelled, NULL);
	usleep(200000);
}

FRAME void *await_from_before(void *unused)
{
	pthread_mutex_lock(&awaited);
	pthread_barrier_wait(&barrier);
	pthread_cond_wait(&never, &awaited);
	pthread_mutex_unlock(&awaited);
	return unused;
}

/* It goes on once the file exists. */
FRAME void edges(const char *path)
{
	spawn(await_from_before);
	pthread_barrier_wait(&barrier);
	pthread_mutex_lock(&plain);
	printf("ready\n");
	expect(fflush(stdout), 0);
	while (access(path, F_OK))
		usleep(1000);
	pthread_cond_signal(&never);
	pthread_mutex_unlock(&plain);
	pthread_mutex_lock(&tried);
	pause();
}

FRAME void *wait_idly(void *unused)
{
	expect(pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){ 0 }), 0);
	for (;;) {
		pthread_mutex_lock(&plain);
		pthread_mutex_unlock(&plain);
		usleep(100);
	}
	return unused;
}

/* On one CPU, the woken thread cannot run until this one has taken the lock some more times. */
static void quick_holders(void)
{
	struct log log = { .name = "plain" };
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	expect(sched_setaffinity(0, sizeof(one), &one), 0);
	spawn(wait_idly);
	for (int round = 0; round < 100; round++) {
		pthread_mutex_lock(&plain);
		usleep(500);
		pthread_mutex_unlock(&plain);
		for (int i = 0; i < 10; i++)
			use_plain(&log);
		usleep(500);
	}
	tell(&log);
}

/* The first lock spaces the threads out, so that none waits for the second. */
FRAME void *pass_two_locks(void *unused)
{
	for (int round = 0; round < 12; round++) {
		pthread_mutex_lock(&plain);
		usleep(20000);
		pthread_mutex_unlock(&plain);
		pthread_mutex_lock(&shared);
		usleep(10000);
		pthread_mutex_unlock(&shared);
	}
	return unused;
}

static void next_lock(void)
{
	pthread_t threads[5];

	for (size_t i = 0; i < sizeof(threads) / sizeof(*threads); i++)
		threads[i] = spawn(pass_two_locks);
	for (size_t i = 0; i < sizeof(threads) / sizeof(*threads); i++)
		pthread_join(threads[i], NULL);
}

static void storm(void)
{
	uint64_t end_ns = now_ns() + 500 * MS;

	while (now_ns() < end_ns)
		for (int i = 0; i < 1000; i++)
			expect(pthread_mutex_lock(&plain) || pthread_mutex_unlock(&plain), 0);
}

FRAME void forever(void)
{
	struct log log = { 0 };

	printf("ready\n");
	expect(fflush(stdout), 0);
	for (;;) {
		use_plain(&log);
		use_tried(&log);
		usleep(1000);
	}
}

int main(int argc, char **argv)
{
	const char *scene = argc > 1 ? argv[1] : "";

	pthread_barrier_init(&barrier, NULL, 2);
	if (!strcmp(scene, "kinds"))
		every_kind();
	else if (!strcmp(scene, "together"))
		together();
	else if (!strcmp(scene, "unreleased"))
		unreleased();
	else if (!strcmp(scene, "edges"))
		edges(argv[2]);
	else if (!strcmp(scene, "quick"))
		quick_holders();
	else if (!strcmp(scene, "next"))
		next_lock();
	else if (!strcmp(scene, "storm"))
		storm();
	else if (!strcmp(scene, "forever"))
		forever();
	else
		return 2;
	return 0;
}
