/*
 * Ever new processes and locks, at a light load. Each round starts a process with a name of its own
 * that contends for locks on its heap and exits, then contends for a lock at a new address and
 * unmaps it. After SIGUSR1, late_lock is hot too.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUND_US 40000
#define HOLD_US 1000
#define LOCKS_PER_PROCESS 3
#define LATE_THREADS 4
#define PAGE_BYTES 4096
#define ARENA_PAGES (1 << 20)

static pthread_mutex_t late_lock = PTHREAD_MUTEX_INITIALIZER;
static volatile sig_atomic_t is_late;

static void *hold_once(void *lock)
{
	pthread_mutex_lock(lock);
	usleep(HOLD_US);
	pthread_mutex_unlock(lock);
	return NULL;
}

static void *hold_for_ever(void *lock)
{
	for (;; usleep(HOLD_US))
		hold_once(lock);
	return NULL;
}

static void contend(pthread_mutex_t *lock)
{
	pthread_t thread;

	pthread_mutex_init(lock, NULL);
	pthread_mutex_lock(lock);
	if (pthread_create(&thread, NULL, hold_once, lock))
		abort();
	usleep(HOLD_US);
	pthread_mutex_unlock(lock);
	pthread_join(thread, NULL);
	pthread_mutex_destroy(lock);
}

static int run_child(const char *name)
{
	prctl(PR_SET_NAME, name);
	for (int i = 0; i < LOCKS_PER_PROCESS; i++) {
		pthread_mutex_t *lock = malloc((i + 1) * sizeof(pthread_mutex_t));

		contend(lock);
		free(lock);
	}
	return 0;
}

static void run_round(const char *program, char *page, unsigned round)
{
	char name[16];

	snprintf(name, sizeof(name), "job-%u", round);
	if (!fork()) {
		execl(program, program, name, NULL);
		_exit(1);
	}
	wait(NULL);
	if (mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE))
		abort();
	contend((pthread_mutex_t *)page);
	munmap(page, PAGE_BYTES);
}

static void on_late(int number)
{
	is_late = number;
}

int main(int argc, char **argv)
{
	if (argc > 1)
		return run_child(argv[1]);

	char *arena = mmap(NULL, (size_t)ARENA_PAGES * PAGE_BYTES, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	pthread_t thread;
	int late_threads = 0;

	signal(SIGUSR1, on_late);
	printf("%d\n", getpid());
	fflush(stdout);
	for (unsigned round = 0; round < ARENA_PAGES; round++) {
		run_round(argv[0], arena + (size_t)round * PAGE_BYTES, round);
		for (; is_late && late_threads < LATE_THREADS; late_threads++)
			pthread_create(&thread, NULL, hold_for_ever, &late_lock);
		usleep(ROUND_US);
	}
	return 0;
}
