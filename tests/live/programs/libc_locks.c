/* Usage: libc_locks SCENE. One thread holds a lock of libc's, three wait for it, and two idle. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Defines a function, and a thread that keeps calling it. */
#define STEP(name)                                                                                 \
	__attribute__((noinline)) static void name(void);                                          \
	static void *repeat_##name(void *unused)                                                   \
	{                                                                                          \
		for (; !stop; usleep(GAP_US))                                                      \
			name();                                                                    \
		return unused;                                                                     \
	}                                                                                          \
	static void name(void)
#define HOLD_US 2000
#define GAP_US 500
#define RUN_US 400000
#define WAITERS 3
#define BLOCK_BYTES 4000 /* too large for a thread's cache */

static struct {
	long entries;
	pthread_mutex_t lock;
	pthread_rwlock_t index_lock;
} table = { 0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_RWLOCK_INITIALIZER };
static pthread_mutex_t jobs_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t jobs_ready = PTHREAD_COND_INITIALIZER;
static sem_t tickets;
static FILE *journal;
static atomic_bool stop;

STEP(rebuild)
{
	pthread_mutex_lock(&table.lock);
	usleep(HOLD_US);
	pthread_mutex_unlock(&table.lock);
}

STEP(look_up)
{
	pthread_mutex_lock(&table.lock);
	table.entries++;
	pthread_mutex_unlock(&table.lock);
}

STEP(write_index)
{
	pthread_rwlock_wrlock(&table.index_lock);
	usleep(HOLD_US);
	pthread_rwlock_unlock(&table.index_lock);
}

STEP(read_index)
{
	pthread_rwlock_rdlock(&table.index_lock);
	pthread_rwlock_unlock(&table.index_lock);
}

STEP(write_record)
{
	flockfile(journal);
	usleep(HOLD_US);
	funlockfile(journal);
}

STEP(write_line)
{
	(void)fprintf(journal, "%ld\n", table.entries);
}

STEP(grow_heap)
{
	static void *blocks[2000];

	for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
		blocks[i] = calloc(1, BLOCK_BYTES);
	for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
		free(blocks[i]);
}

STEP(allocate)
{
	for (int i = 0; i < 2000; i++) {
		void *volatile block = malloc(BLOCK_BYTES);

		free(block);
	}
}

static void *await_job(void *unused)
{
	pthread_mutex_lock(&jobs_lock);
	while (!stop)
		pthread_cond_wait(&jobs_ready, &jobs_lock);
	pthread_mutex_unlock(&jobs_lock);
	return unused;
}

static void *await_ticket(void *unused)
{
	sem_wait(&tickets);
	return unused;
}

static void run(void *(*holder)(void *), void *(*waiter)(void *))
{
	pthread_t threads[WAITERS + 3];

	sem_init(&tickets, 0, 0);
	pthread_create(&threads[0], NULL, await_job, NULL);
	pthread_create(&threads[1], NULL, await_ticket, NULL);
	for (int i = 0; i <= WAITERS; i++)
		pthread_create(&threads[2 + i], NULL, i ? waiter : holder, NULL);
	usleep(RUN_US);
	pthread_mutex_lock(&jobs_lock);
	stop = 1;
	pthread_mutex_unlock(&jobs_lock);
	pthread_cond_signal(&jobs_ready);
	sem_post(&tickets);
	for (int i = 0; i < WAITERS + 3; i++)
		pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
	const char *scene = argc == 2 ? argv[1] : "";

	journal = strcmp(scene, "stdout") ? fopen("/dev/null", "w") : stdout;
	if (!strcmp(scene, "mutex"))
		run(repeat_rebuild, repeat_look_up);
	else if (!strcmp(scene, "rwlock"))
		run(repeat_write_index, repeat_read_index);
	else if (!strcmp(scene, "stdout") || !strcmp(scene, "file"))
		run(repeat_write_record, repeat_write_line);
	else if (!strcmp(scene, "malloc"))
		run(repeat_grow_heap, repeat_allocate);
	else
		return 2;
	return 0;
}
