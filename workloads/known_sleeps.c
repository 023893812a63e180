/* The sleeps are long, so that the CPU time of entering and leaving one does not matter. */
#include "harness/workload.h"

static struct meter poll_sleeps, backoff_sleeps, throttle_sleeps;

FRAME void poll_backend(void)
{
	METERED(&poll_sleeps, sleep_us(10000));
}

FRAME void retry_backoff(void)
{
	METERED(&backoff_sleeps, sleep_us(20000));
}

FRAME void throttle_upload(void)
{
	METERED(&throttle_sleeps, sleep_us(40000));
}

FRAME void sync_once(void)
{
	poll_backend();
	retry_backoff();
	throttle_upload();
	NO_TAIL_CALL();
}

static void *sync_worker(void *index)
{
	(void)index;
	while (workload_running())
		sync_once();
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "sleeps of known length in three functions, for --offcpu",
		.threads_are = "sleeping threads",
		.threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	workload_spawn(sync_worker, options.threads);
	workload_join();
	truth_print(&poll_sleeps, "sleeper=poll_backend");
	truth_print(&backoff_sleeps, "sleeper=retry_backoff");
	truth_print(&throttle_sleeps, "sleeper=throttle_upload");
	return 0;
}
