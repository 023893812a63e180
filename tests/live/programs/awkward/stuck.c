/* Two threads in a deadlock, two processes in another, and a wait under generated code. */
#include <sys/mman.h>

#include "stall.h"

static pthread_mutex_t private_locks[2], jit_lock;

struct party {
	pthread_mutex_t *mine, *theirs;
};

static void await_word(const pthread_mutex_t *lock, int value)
{
	while (__atomic_load_n(&lock->__data.__lock, __ATOMIC_RELAXED) < value)
		usleep(1000);
}

static void *take_both(void *argument)
{
	const struct party *party = argument;

	pthread_mutex_lock(party->mine);
	await_word(party->theirs, 1);
	pthread_mutex_lock(party->theirs);
	abort();
}

static pthread_mutex_t *share_locks(void)
{
	pthread_mutex_t *locks =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(&locks[0], &attributes);
	pthread_mutex_init(&locks[1], &attributes);
	return locks;
}

static void called_back(void)
{
	ready();
	for (;;)
		stall(&jit_lock, 2000);
}

FRAME void interpret(const char *map_prefix)
{
	/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];
	FILE *map;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	fprintf(map, "%s%lx %zx Shop.buy\n", map_prefix, (unsigned long)page, sizeof(code));
	fclose(map);
	((void (*)(void (*)(void)))memcpy(page, code, sizeof(code)))(called_back);
	NO_TAIL_CALL();
}

/* The argument, if any, goes at the start of the perf map. */
int main(int argc, char **argv)
{
	pthread_mutex_t *shared_locks = share_locks();
	struct party parties[] = {
		{ &shared_locks[0], &shared_locks[1] },
		{ &shared_locks[1], &shared_locks[0] },
		{ &private_locks[0], &private_locks[1] },
		{ &private_locks[1], &private_locks[0] },
	};

	for (int i = 0; i < 2; i++)
		if (!fork())
			take_both(&parties[i]);
	for (int i = 2; i < 4; i++)
		spawn(take_both, &parties[i]);
	for (int i = 0; i < 4; i++)
		await_word(parties[i].mine, 2);
	interpret(argc > 1 ? argv[1] : "");
	return 0;
}
