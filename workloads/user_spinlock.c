/*
 * Spinning makes no system call. A thread that is preempted as it spins is still waiting, and with
 * all threads on one CPU that is half of the wait.
 */
#include "harness/workload.h"

enum mode {
	SPREAD,
	ONE_CPU
};

static enum mode mode;
static pthread_spinlock_t ring_lock;
static struct meter spins;

FRAME void ring_push(void)
{
	METERED(&spins, pthread_spin_lock(&ring_lock));
	compute_us(300);
	pthread_spin_unlock(&ring_lock);
	NO_TAIL_CALL();
}

FRAME void publish_sample(void)
{
	ring_push();
	NO_TAIL_CALL();
}

static void *sample_worker(void *index)
{
	workload_pin(mode == ONE_CPU ? 0 : *(int *)index);
	while (workload_running()) {
		publish_sample();
		compute_steps(10000);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const char *const modes[] = { [SPREAD] = "spread", [ONE_CPU] = "one-cpu", NULL };
	static const struct workload workload = {
		.shows = "threads spinning in pthread_spin_lock",
		.threads_are = "spinning threads",
		.threads = 2,
		.min_threads = 2,
		.modes = modes,
	};
	struct options options = workload_start(argc, argv, &workload);

	mode = (enum mode)options.mode;
	pthread_spin_init(&ring_lock, PTHREAD_PROCESS_PRIVATE);
	workload_spawn(sample_worker, options.threads);
	workload_join();
	truth_print(&spins, "lock=ring_lock layer=user type=pthread_spin "
			    "waiter=ring_push timing=spin");
	return 0;
}
