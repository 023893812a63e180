/* One thread waits for first_lock until a SIGUSR1 comes, and then for second_lock for ever. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "workloads/harness/workload.h"

static pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t waiter;

FRAME void wait_first(void)
{
	pthread_mutex_lock(&first_lock);
	pthread_mutex_unlock(&first_lock);
	NO_TAIL_CALL();
}

FRAME void wait_second(void)
{
	pthread_mutex_lock(&second_lock);
	NO_TAIL_CALL();
}

static void *wait_for_both(void *index)
{
	(void)index;
	waiter = gettid();
	wait_first();
	wait_second();
	return NULL;
}

FRAME void hold_first(const sigset_t *request)
{
	int received;

	pthread_mutex_lock(&first_lock);
	workload_spawn(wait_for_both, 1);
	workload_await_sleep(&waiter);
	puts("ready");
	fflush(stdout);
	sigwait(request, &received);
	pthread_mutex_unlock(&first_lock);
	NO_TAIL_CALL();
}

int main(void)
{
	sigset_t request;

	sigemptyset(&request);
	sigaddset(&request, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &request, NULL);
	pthread_mutex_lock(&second_lock);
	hold_first(&request);
	pause();
	return 0;
}
