/* Spinning makes no system call. CPU samples can see only the part of it spent on a CPU. */
#include "harness/workload.h"

#include <inttypes.h>

static pthread_spinlock_t ring_lock;
static struct meter spins, spins_on_cpu;

FRAME void ring_push(void)
{
	uint64_t since_cpu_ns = thread_cpu_ns();

	METERED(&spins, pthread_spin_lock(&ring_lock));
	meter_add(&spins_on_cpu, thread_cpu_ns() - since_cpu_ns);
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
	workload_pin(*(int *)index);
	while (workload_running()) {
		publish_sample();
		compute_steps(10000);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "threads spinning in pthread_spin_lock",
		.threads_are = "spinning threads",
		.threads = 2,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	pthread_spin_init(&ring_lock, PTHREAD_PROCESS_PRIVATE);
	workload_spawn(sample_worker, options.threads);
	workload_join();
	truth_print(&spins,
		    "lock=ring_lock layer=user type=pthread_spin "
		    "waiter=ring_push timing=spin spin_cpu_ns=%" PRIu64,
		    spins_on_cpu.total_ns);
	return 0;
}
