/*
 * A lower bound on waits that are too brief, or too deep in a library, to be timed alone.
 *
 * A thread that can block only on one lock leaves its CPU for two reasons: to wait for that lock,
 * or because it is preempted. The kernel counts the two kinds of switch apart. So in a stretch with
 * only the first kind, all the time off the CPU was waiting. Other stretches count for nothing.
 */
#include "workload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Short enough that most stretches have no preemption, and long beside the cost of a reading. */
#define STRETCH_NS 20000

struct reading {
	uint64_t after_ns; /* the clock, once the rest has been read */
	uint64_t cpu_ns;
	long sleeps;
	long preemptions;
};

static _Thread_local struct reading last;

static struct reading take_reading(void)
{
	struct reading reading = { .cpu_ns = on_cpu_ns() };
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	reading.sleeps = usage.ru_nvcsw;
	reading.preemptions = usage.ru_nivcsw;
	reading.after_ns = now_ns();
	return reading;
}

void blocked_update(struct meter *meter)
{
	uint64_t time_ns = now_ns();
	struct reading next;

	if (!last.after_ns) {
		on_cpu_start();
		last = take_reading();
	}
	if (time_ns < last.after_ns + STRETCH_NS)
		return;
	next = take_reading();
	if (next.sleeps > last.sleeps && next.preemptions == last.preemptions &&
	    time_ns - last.after_ns > next.cpu_ns - last.cpu_ns)
		meter->least_ns += time_ns - last.after_ns - (next.cpu_ns - last.cpu_ns);
	last = next;
}

uint64_t runnable_ns(void)
{
	static _Thread_local int fd = -1;
	char text[80] = { 0 };
	char *second_field;

	if (fd < 0)
		fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
	workload_check(fd < 0 || pread(fd, text, sizeof(text) - 1, 0) < 0 ? errno : 0,
		       "read /proc/thread-self/schedstat");
	strtoull(text, &second_field, 10);
	return on_cpu_ns() + strtoull(second_field, NULL, 10);
}
