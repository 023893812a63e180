/* A file's owner, who gets its SIGIO, is set and read under a kernel rwlock. */
#include "harness/lockevents.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static int channel_fd;
static pid_t owner;
static struct meter calls;

FRAME void channel_claim(void)
{
	METERED(&calls, fcntl(channel_fd, F_SETOWN, owner));
	METERED(&calls, fcntl(channel_fd, F_GETOWN));
}

FRAME void handle_channel(void)
{
	channel_claim();
	NO_TAIL_CALL();
}

static void *channel_worker(void *index)
{
	workload_pin(*(int *)index);
	lockevents_update();
	while (workload_running()) {
		handle_channel();
		lockevents_update();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a kernel rwlock, by setting and reading a file's owner",
		.threads_are = "threads that use the file",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	owner = getpid();
	channel_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	workload_check(channel_fd < 0 ? errno : 0, "open /dev/null");
	lockevents_start();
	workload_spawn(channel_worker, options.threads);
	workload_join();
	truth_print(&calls,
		    "lock=* layer=spinlock type=rwlock "
		    "waiter=channel_claim timing=perf%s",
		    lockevents_facts());
	return 0;
}
