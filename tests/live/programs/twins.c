/*
 * One thread waits on one word from two functions whose frames are the same size, so that only the
 * whole stack tells them apart. The waits are short enough to share stacks, and of unequal lengths.
 */
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workloads/harness/workload.h"

#define BRIEF_STEPS 2000
#define LONGER_STEPS 12000
#define DONE (-1)

static atomic_int steps_asked;
static struct meter brief_waits, longer_waits;

FRAME void ask(int steps, struct meter *waits)
{
	steps_asked = steps;
	METERED(waits, syscall(SYS_futex, &steps_asked, FUTEX_WAIT_PRIVATE, steps, NULL));
}

FRAME void ask_briefly(void)
{
	ask(BRIEF_STEPS, &brief_waits);
	NO_TAIL_CALL();
}

FRAME void ask_for_longer(void)
{
	ask(LONGER_STEPS, &longer_waits);
	NO_TAIL_CALL();
}

static void *asker(void *index)
{
	unsigned int random = 1;

	(void)index;
	workload_pin(0);
	while (workload_running()) {
		random = random * 1103515245 + 12345;
		if (random >> 16 & 3)
			ask_briefly();
		else
			ask_for_longer();
	}
	steps_asked = DONE;
	return NULL;
}

static void *answerer(void *index)
{
	int steps;

	(void)index;
	workload_pin(1);
	while ((steps = steps_asked) != DONE) {
		if (!steps)
			continue;
		compute_steps(steps);
		atomic_compare_exchange_strong(&steps_asked, &steps, 0);
		syscall(SYS_futex, &steps_asked, FUTEX_WAKE_PRIVATE, 1);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = { .shows = "two callers at one depth",
						  .threads_are = "ignored",
						  .threads = 1 };

	workload_start(argc, argv, &workload);
	workload_spawn(asker, 1);
	workload_spawn(answerer, 1);
	workload_join();
	truth_print(&brief_waits, "caller=ask_briefly");
	truth_print(&longer_waits, "caller=ask_for_longer");
	return 0;
}
