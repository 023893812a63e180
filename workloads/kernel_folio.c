/*
 * A write fault on a shared mapping locks the file's folio. Each process has an address space of
 * its own, so that is the only lock that they can sleep for.
 */
#include "harness/workload.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE_BYTES 4096

static struct meter *faults;
static _Atomic uint64_t *sleeps;
static volatile char *counters;

FRAME void counter_touch(void)
{
	METERED(faults, counters[0] = 1);
}

FRAME void count_requests(void)
{
	uint64_t sleeps_before;

	/* Its first call sleeps, to open a perf event. */
	blocked_update(faults);
	sleeps_before = thread_sleeps_so_far();
	while (workload_running()) {
		counter_touch();
		madvise((void *)counters, PAGE_BYTES, MADV_DONTNEED);
		blocked_update(faults);
	}
	*sleeps += thread_sleeps_so_far() - sleeps_before;
}

static void *map_shared(int fd)
{
	void *memory = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE,
			    MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

	workload_check(memory == MAP_FAILED ? errno : 0, "map shared memory");
	return memory;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a folio's lock, by faulting on one page of a shared file",
		.threads_are = "processes",
		.threads = 2,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);
	int fd = memfd_create("counters", MFD_CLOEXEC);

	workload_check(fd < 0 || ftruncate(fd, PAGE_BYTES) ? errno : 0, "create a file");
	faults = map_shared(-1);
	sleeps = map_shared(-1);
	counters = map_shared(fd);
	for (int i = 0; i < options.threads; i++) {
		pid_t child = fork();

		workload_check(child < 0 ? errno : 0, "start a process");
		if (!child) {
			workload_pin(i);
			count_requests();
			_exit(0);
		}
	}
	while (wait(NULL) > 0)
		;
	truth_print(faults,
		    "lock='folio lock of memfd:counters' layer=kernel-mutex type=folio_lock "
		    "waiter=counter_touch holder=counter_touch timing=bounded slept=%" PRIu64,
		    *sleeps);
	return 0;
}
