/*
 * For live views. steady_lock has the most waiting and rare_lock the longest waits, until SIGUSR1
 * makes late_lock hotter than both. The one argument, if any, becomes the process's name.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#define LIFETIME_S 120

static pthread_mutex_t steady_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t rare_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t late_lock = PTHREAD_MUTEX_INITIALIZER;

#define DEFINE_WORKER(name, hold_us, rest_us)                                                      \
	static void *name##_worker(void *unused)                                                   \
	{                                                                                          \
		for (;; usleep(rest_us)) {                                                         \
			pthread_mutex_lock(&name##_lock);                                          \
			usleep(hold_us);                                                           \
			pthread_mutex_unlock(&name##_lock);                                        \
		}                                                                                  \
		return unused;                                                                     \
	}

DEFINE_WORKER(steady, 2000, 500)
DEFINE_WORKER(rare, 200000, 10000)
DEFINE_WORKER(late, 2000, 500)

static void spawn(void *(*worker)(void *), int count)
{
	pthread_t thread;

	while (count--)
		pthread_create(&thread, NULL, worker, NULL);
}

int main(int argc, char **argv)
{
	sigset_t signals;
	int number;

	alarm(LIFETIME_S);
	if (argc > 1)
		prctl(PR_SET_NAME, argv[1]);
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	spawn(steady_worker, 4);
	spawn(rare_worker, 2);
	puts("ready");
	fflush(stdout);
	sigwait(&signals, &number);
	spawn(late_worker, 12);
	pause();
	return 0;
}
