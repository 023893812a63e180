/* mmap and munmap take the process's mmap_lock for writing; populating takes it for reading. */
#include "harness/lockevents.h"

#include <errno.h>
#include <sys/mman.h>

#define SCRATCH_BYTES (256UL * 1024)

static struct meter calls;

FRAME void scratch_remap(void)
{
	void *scratch;

	METERED(&calls, scratch = mmap(NULL, SCRATCH_BYTES, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
	workload_check(scratch == MAP_FAILED ? errno : 0, "map memory");
	METERED(&calls, munmap(scratch, SCRATCH_BYTES));
}

FRAME void decode_image(void)
{
	scratch_remap();
	NO_TAIL_CALL();
}

static void *image_worker(void *index)
{
	workload_pin(*(int *)index);
	lockevents_update();
	while (workload_running()) {
		decode_image();
		lockevents_update();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a kernel rwsem (mmap_lock), by mapping and unmapping memory",
		.threads_are = "threads that map memory",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	lockevents_start();
	workload_spawn(image_worker, options.threads);
	workload_join();
	truth_print(&calls,
		    "lock=mmap_lock layer=kernel-mutex type=rwsem "
		    "waiter=scratch_remap timing=perf%s",
		    lockevents_facts());
	return 0;
}
