/* Processes and threads that change while they wait. The first argument says how. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "stall.h"

#ifndef NAME
#define NAME(word) first_##word
#endif
#define THREADS 500
/* Time for a tracer to hear of a new mapping. */
#define NOTICE_US 300000

static pthread_mutex_t NAME(lock);
static char **arguments;

FRAME void NAME(work)(int count)
{
	while (count--)
		stall(&NAME(lock), 2000);
}

static void once(void)
{
	NAME(work)(10);
}

static void *for_ever(void *nothing)
{
	NAME(work)(1 << 30);
	return nothing;
}

static void steady(void)
{
	ready();
	for_ever(NULL);
}

static void *become_next(void *nothing)
{
	NAME(work)(3);
	execv(arguments[0], arguments);
	abort();
	return nothing;
}

static void fork_then_exec(void)
{
	pid_t child = fork();

	if (!child)
		become_next(NULL);
	waitpid(child, NULL, 0);
	NAME(work)(5);
	tell("parent", getpid());
	tell("child", child);
}

static void exec_from_thread(void)
{
	spawn(become_next, NULL);
	pause();
}

static void without_leader(void)
{
	spawn(for_ever, NULL);
	ready();
	pthread_exit(NULL);
}

static void *briefly(void *name)
{
	if (name)
		prctl(PR_SET_NAME, name);
	NAME(work)(1);
	return NULL;
}

static void churn(void)
{
	pthread_t threads[10];

	for (int round = 0; round < THREADS / 10; round++) {
		for (int i = 0; i < 10; i++)
			threads[i] = spawn(briefly, NULL);
		for (int i = 0; i < 10; i++)
			pthread_join(threads[i], NULL);
	}
	tell("threads", THREADS);
}

static void names(void)
{
	for (char **name = arguments; *name; name++)
		pthread_join(spawn(briefly, *name), NULL);
}

static void plugins(void)
{
	for (char **path = arguments; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);
		void (*enter)(void) = (void (*)(void))dlsym(library, "plugin_main");

		tell(*path, (long)enter);
		usleep(NOTICE_US);
		enter();
		dlclose(library);
	}
}

static void plugins_on_request(void)
{
	sigset_t request;
	int received;

	sigemptyset(&request);
	sigaddset(&request, SIGUSR1);
	sigprocmask(SIG_BLOCK, &request, NULL);
	ready();
	sigwait(&request, &received);
	plugins();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*live)(void);
	} lives[] = {
		{ "once", once },
		{ "steady", steady },
		{ "fork-then-exec", fork_then_exec },
		{ "exec-from-thread", exec_from_thread },
		{ "without-leader", without_leader },
		{ "churn", churn },
		{ "names", names },
		{ "plugins-on-request", plugins_on_request },
	};

	arguments = argv + 2;
	for (size_t i = 0; argc > 1 && i < sizeof(lives) / sizeof(*lives); i++) {
		if (!strcmp(argv[1], lives[i].name)) {
			lives[i].live();
			return 0;
		}
	}
	return 2;
}
