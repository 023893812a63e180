/* dup and close both take the spinlock of the descriptor table, which threads share. */
#include "harness/lockevents.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static int template_fd;
static struct meter calls;

FRAME void descriptor_recycle(void)
{
	METERED(&calls, close(dup(template_fd)));
}

FRAME void handle_connection(void)
{
	descriptor_recycle();
	NO_TAIL_CALL();
}

static void *connection_worker(void *index)
{
	workload_pin(*(int *)index);
	lockevents_update();
	while (workload_running()) {
		handle_connection();
		lockevents_update();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a kernel spinlock, by duplicating and closing descriptors",
		.threads_are = "threads that use descriptors",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	template_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	workload_check(template_fd < 0 ? errno : 0, "open /dev/null");
	lockevents_start();
	workload_spawn(connection_worker, options.threads);
	workload_join();
	truth_print(&calls,
		    "lock=* layer=spinlock type=spinlock "
		    "waiter=descriptor_recycle timing=perf%s",
		    lockevents_facts());
	return 0;
}
