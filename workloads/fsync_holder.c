/* The file is in the current directory, which must be on a disk: on tmpfs, fsync does not block. */
#include "harness/workload.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define BATCH_BYTES (256 * 1024)

static pthread_mutex_t wal_lock = PTHREAD_MUTEX_INITIALIZER;
static int wal_fd;
static char batch[BATCH_BYTES];
static struct meter waits;
static uint64_t sync_ns, sync_cpu_ns;

FRAME void wal_position(void)
{
	METERED(&waits, pthread_mutex_lock(&wal_lock));
	compute_steps(100);
	pthread_mutex_unlock(&wal_lock);
	NO_TAIL_CALL();
}

FRAME void wal_commit(void)
{
	workload_check(pwrite(wal_fd, batch, sizeof(batch), 0) < 0 ? errno : 0, "write the file");
	METERED(&waits, pthread_mutex_lock(&wal_lock));
	uint64_t since_ns = now_ns();
	uint64_t since_cpu_ns = on_cpu_ns();

	workload_check(fsync(wal_fd) ? errno : 0, "sync the file");
	sync_cpu_ns += on_cpu_ns() - since_cpu_ns;
	sync_ns += now_ns() - since_ns;
	pthread_mutex_unlock(&wal_lock);
}

FRAME void handle_status(void)
{
	wal_position();
	NO_TAIL_CALL();
}

static void *status_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		handle_status();
		sleep_us(200);
	}
	return NULL;
}

static void *commit_worker(void *index)
{
	(void)index;
	on_cpu_start();
	while (workload_running()) {
		wal_commit();
		sleep_us(500);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a holder that calls fsync, on a file in the current directory",
		.threads_are = "quick threads",
		.threads = 4,
	};
	struct options options = workload_start(argc, argv, &workload);
	char path[] = "fsync_holder.XXXXXX";

	wal_fd = mkstemp(path);
	workload_check(wal_fd < 0 ? errno : 0, "create a file in the current directory");
	unlink(path);
	workload_spawn(status_worker, options.threads);
	workload_spawn(commit_worker, 1);
	workload_join();

	/*
	 * A fast disk, or a hypervisor that takes the CPU away, can make running the largest part
	 * of a sync. Below a third it cannot be: the rest is in I/O or waiting for a CPU.
	 */
	bool mostly_blocked = sync_cpu_ns < sync_ns / 3;

	truth_print(&waits,
		    "lock=wal_lock layer=user type=pthread_mutex "
		    "waiter=wal_position holder=wal_commit holder_in=fsync %stiming=exact",
		    mostly_blocked ? "diagnosis=blocked-holder " : "");
	return 0;
}
