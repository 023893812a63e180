/*
 * Threads that wait for a lock without the kernel's help: spinners -m tas|ticket|trylock|alone.
 * With "alone" each has a lock of its own. It prints the time that they have waited.
 */
#include "workloads/harness/workload.h"

#include <string.h>
#include <unistd.h>

#define HOLD_US 300
#define NAP_US 200

static const char *const modes[] = { "tas", "ticket", "trylock", "alone", NULL };
static const char *mode;
static atomic_bool flags[WORKLOAD_MAX_THREADS];
static atomic_uint next_ticket, now_serving;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct meter waits;

FRAME void enter_by_flag(atomic_bool *flag)
{
	while (atomic_exchange(flag, true))
		while (*flag)
			;
}

FRAME void enter_by_ticket(void)
{
	unsigned mine = next_ticket++;

	while (now_serving != mine)
		;
}

FRAME void enter_by_polling(void)
{
	while (pthread_mutex_trylock(&mutex))
		usleep(NAP_US);
}

FRAME void update(int index)
{
	atomic_bool *flag = &flags[strcmp(mode, "alone") ? 0 : index];

	if (!strcmp(mode, "ticket")) {
		METERED(&waits, enter_by_ticket());
		compute_us(HOLD_US);
		now_serving++;
	} else if (!strcmp(mode, "trylock")) {
		METERED(&waits, enter_by_polling());
		sleep_us(10 * HOLD_US);
		pthread_mutex_unlock(&mutex);
		sleep_us(HOLD_US);
	} else {
		METERED(&waits, enter_by_flag(flag));
		compute_us(HOLD_US);
		*flag = false;
	}
}

static void *run(void *index)
{
	while (workload_running())
		update(*(int *)index);
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = { "locks in user space", "threads", 6, 2, modes };
	struct options options = workload_start(argc, argv, &workload);

	mode = modes[options.mode];
	workload_spawn(run, options.threads);
	workload_join();
	truth_print(&waits, "mode=%s", mode);
	return 0;
}
