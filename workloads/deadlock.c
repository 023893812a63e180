/* Each thread locks its own account and then the next. The main thread ends the process. */
#include "harness/workload.h"

#include <stdio.h>
#include <unistd.h>

enum mode {
	PLAIN,
	PI
};

static const char *const modes[] = { "plain", "pi", NULL };
static struct {
	_Atomic pid_t owner;
	pthread_mutex_t lock;
} accounts[WORKLOAD_MAX_THREADS];
static int account_count;
static pthread_barrier_t all_hold_one;

FRAME void transfer_funds(int from, int to)
{
	pthread_mutex_lock(&accounts[from].lock);
	pthread_barrier_wait(&all_hold_one);
	accounts[from].owner = gettid();
	pthread_mutex_lock(&accounts[to].lock);
	pthread_mutex_unlock(&accounts[to].lock);
	pthread_mutex_unlock(&accounts[from].lock);
}

static void *transfer_worker(void *index)
{
	int from = *(int *)index;

	transfer_funds(from, (from + 1) % account_count);
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a deadlock: a cycle of threads, each waiting for the next",
		.threads_are = "threads in the cycle",
		.threads = 2,
		.min_threads = 2,
		.modes = modes,
	};
	struct options options = workload_start(argc, argv, &workload);
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	/* The kernel refuses the wait that closes a PI cycle; glibc then sleeps on a dummy word. */
	if (options.mode == PI)
		pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	account_count = options.threads;
	pthread_barrier_init(&all_hold_one, NULL, (unsigned int)account_count);
	for (int i = 0; i < account_count; i++)
		pthread_mutex_init(&accounts[i].lock, &attributes);
	workload_spawn(transfer_worker, account_count);
	for (int i = 0; i < account_count; i++)
		workload_await_sleep(&accounts[i].owner);

	truth_print(NULL, "deadlock=cycle");
	for (int i = 0; i < account_count; i++) {
		int next = (i + 1) % account_count;

		truth_print(NULL,
			    "stuck=%d waiter=transfer_funds waits_for=accounts[%d].lock held_by=%d",
			    accounts[i].owner, next, accounts[next].owner);
	}
	puts("ready");
	workload_sleep_to_end();
	return 0;
}
