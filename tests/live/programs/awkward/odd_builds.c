/*
 * odd_builds [vfork | moved]: two threads share a lock in a struct, taken in an inlined function.
 */
#include <alloca.h>
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUNDS 60
#define HOLD_US 3000

extern char __executable_start[], etext[];

struct {
	long entries[4];
	pthread_mutex_t guard;
} index_table;
static bool is_spawning;

/* Its frame's size varies, so it is found by the frame pointer. */
__attribute__((noipa)) static void spawn(size_t bytes)
{
	pid_t child;

	asm("" ::"r"(alloca(bytes)));
	child = vfork(); /* NOLINT: it is what is tested. */
	if (!child) {
		usleep(HOLD_US); /* NOLINT */
		_exit(0);
	}
	waitpid(child, NULL, 0);
}

__attribute__((always_inline)) static inline void update(void)
{
	pthread_mutex_lock(&index_table.guard);
	if (is_spawning)
		spawn(48);
	else
		usleep(HOLD_US);
	pthread_mutex_unlock(&index_table.guard);
}

__attribute__((noipa)) static void *serve(void *unused)
{
	for (int round = 0; round < ROUNDS; round++) {
		update();
		usleep(HOLD_US / 10);
	}
	return unused;
}

/* As programs do that want huge pages for their code. */
static void move_code_to_anonymous_memory(void)
{
	size_t page = getpagesize();
	char *start = __executable_start + page;
	size_t size = (etext - start + page - 1) / page * page;
	char *copy = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (copy == MAP_FAILED)
		err(1, "mmap");
	memcpy(copy, start, size);
	if (mprotect(copy, size, PROT_READ | PROT_EXEC) ||
	    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
		err(1, "cannot move the code");
}

int main(int argc, char **argv)
{
	bool is_moved = argc > 1 && !strcmp(argv[1], "moved");
	pthread_t other;

	is_spawning = argc > 1 && !strcmp(argv[1], "vfork");
	if (is_moved)
		move_code_to_anonymous_memory();
	if (write(STDOUT_FILENO, "ready\n", 6) < 0)
		err(1, "write");
	for (int i = 0; i < (is_moved ? INT_MAX : 1); i++) {
		pthread_create(&other, NULL, serve, NULL);
		serve(NULL);
		pthread_join(other, NULL);
	}
	return 0;
}
