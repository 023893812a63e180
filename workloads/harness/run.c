#include "workload.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The threads that -t counts, and the few with a role of their own. */
#define MAX_SPAWNED (WORKLOAD_MAX_THREADS + 16)

static uint64_t end_ns;
static int spawned;
static struct {
	pthread_t handle;
	int index;
} threads[MAX_SPAWNED];

struct options workload_start(int argc, char **argv, const struct workload *workload)
{
	struct options options = options_parse(argc, argv, workload);

	/* A reader on a pipe sees each line at once, and fork() has no buffered text to copy. */
	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("%s: %s\n", program_invocation_short_name, workload->shows);
	end_ns = now_ns() + options.duration_ns;
	return options;
}

bool workload_running(void)
{
	return now_ns() < end_ns;
}

void workload_sleep_to_end(void)
{
	for (uint64_t now = now_ns(); now < end_ns; now = now_ns())
		sleep_us((end_ns - now) / 1000 + 1);
}

void workload_spawn(void *(*thread_main)(void *), int count)
{
	workload_check(spawned + count > MAX_SPAWNED ? EAGAIN : 0, "start so many threads");
	for (int i = 0; i < count; i++, spawned++) {
		threads[spawned].index = i;
		workload_check(pthread_create(&threads[spawned].handle, NULL, thread_main,
					      &threads[spawned].index),
			       "start a thread");
	}
}

void workload_join(void)
{
	while (spawned > 0)
		workload_check(pthread_join(threads[--spawned].handle, NULL), "join a thread");
}

static bool thread_sleeps(pid_t tid)
{
	char path[64];
	char line[128];
	bool sleeps = false;
	FILE *status;

	snprintf(path, sizeof(path), "/proc/self/task/%d/status", tid);
	status = fopen(path, "re");
	if (!status) {
		workload_check(errno, "read a thread's state from /proc");
		return false;
	}
	while (!sleeps && fgets(line, sizeof(line), status))
		sleeps = strcmp(line, "State:\tS (sleeping)\n") == 0;
	fclose(status);
	return sleeps;
}

void workload_await_sleep(const _Atomic pid_t *tid)
{
	while (!*tid || !thread_sleeps(*tid))
		sleep_us(1000);
}

void workload_pin(int nth)
{
	cpu_set_t allowed;
	cpu_set_t chosen;

	workload_check(pthread_getaffinity_np(pthread_self(), sizeof(allowed), &allowed),
		       "list the usable CPUs");
	nth %= CPU_COUNT(&allowed);
	CPU_ZERO(&chosen);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &allowed) && nth-- == 0)
			CPU_SET(cpu, &chosen);
	}
	workload_check(pthread_setaffinity_np(pthread_self(), sizeof(chosen), &chosen),
		       "pin a thread");
}

void workload_check(int error, const char *action)
{
	if (!error)
		return;
	fprintf(stderr, "%s: cannot %s: %s\n", program_invocation_short_name, action,
		strerror(error));
	exit(1);
}
