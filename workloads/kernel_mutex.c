/* Each thread writes before it reads, so it never waits for data: only for the pipe's mutex. */
#include "harness/lockevents.h"

#include <errno.h>
#include <unistd.h>

static int pipe_fds[2];
static struct meter calls;

FRAME void relay_message(void)
{
	char message[128] = { 0 };
	ssize_t size_bytes;

	METERED(&calls, size_bytes = write(pipe_fds[1], message, sizeof(message)));
	workload_check(size_bytes < 0 ? errno : 0, "write to the pipe");
	METERED(&calls, size_bytes = read(pipe_fds[0], message, sizeof(message)));
	workload_check(size_bytes < 0 ? errno : 0, "read from the pipe");
}

FRAME void handle_event(void)
{
	relay_message();
	NO_TAIL_CALL();
}

static void *event_worker(void *index)
{
	workload_pin(*(int *)index);
	lockevents_update();
	while (workload_running()) {
		handle_event();
		lockevents_update();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a kernel mutex, by sharing one pipe",
		.threads_are = "threads that use the pipe",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_check(pipe(pipe_fds) ? errno : 0, "create a pipe");
	lockevents_start();
	workload_spawn(event_worker, options.threads);
	workload_join();
	truth_print(&calls,
		    "lock=* layer=kernel-mutex type=mutex "
		    "waiter=relay_message timing=perf%s",
		    lockevents_facts());
	return 0;
}
