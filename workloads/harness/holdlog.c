#include "holdlog.h"

/* Holds do not overlap and are logged in order, so those that delayed a wait are the last ones. */
static void charge_wait(struct holdlog *log, uint64_t requested_ns)
{
	for (uint64_t back = 1; back <= log->count && back <= HOLDLOG_SIZE; back++) {
		const struct hold *hold = &log->holds[(log->count - back) % HOLDLOG_SIZE];
		uint64_t held_ns = hold->released_ns - hold->acquired_ns;
		uint64_t overlap_ns;

		if (hold->released_ns <= requested_ns)
			return;
		overlap_ns = requested_ns > hold->acquired_ns ? hold->released_ns - requested_ns
							      : held_ns;
		hold->holder->blame_ns += (double)overlap_ns;
		if (hold->cpu_ns < held_ns)
			hold->holder->running_ns +=
				(double)overlap_ns * (double)hold->cpu_ns / (double)held_ns;
		else
			hold->holder->running_ns += (double)overlap_ns;
	}
}

void holdlog_acquired(struct holdlog *log, struct holder *holder, uint64_t requested_ns)
{
	uint64_t acquired_ns = now_ns();

	log->acquired_cpu_ns = on_cpu_ns();
	meter_add(&log->waits, acquired_ns - requested_ns);
	charge_wait(log, requested_ns);
	log->holds[log->count % HOLDLOG_SIZE] =
		(struct hold){ .holder = holder, .acquired_ns = acquired_ns };
}

void holdlog_releasing(struct holdlog *log)
{
	struct hold *hold = &log->holds[log->count++ % HOLDLOG_SIZE];

	hold->cpu_ns = on_cpu_ns() - log->acquired_cpu_ns;
	hold->released_ns = now_ns();
}

void holdlog_print_shares(const struct holder *const *holders)
{
	double running_ns = 0;
	double preempted_ns = 0;
	double sleep_ns = 0;
	double total_ns;

	for (int i = 0; holders[i]; i++) {
		double off_cpu_ns = holders[i]->blame_ns - holders[i]->running_ns;

		running_ns += holders[i]->running_ns;
		if (holders[i]->sleeps)
			sleep_ns += off_cpu_ns;
		else
			preempted_ns += off_cpu_ns;
	}
	total_ns = running_ns + preempted_ns + sleep_ns;
	if (total_ns <= 0)
		return;
	for (int i = 0; holders[i]; i++)
		truth_print(NULL, "blame=%s percent=%.1f", holders[i]->function,
			    100 * holders[i]->blame_ns / total_ns);
	truth_print(NULL, "activity=running percent=%.1f", 100 * running_ns / total_ns);
	truth_print(NULL, "activity=preempted percent=%.1f", 100 * preempted_ns / total_ns);
	truth_print(NULL, "activity=sleep percent=%.1f", 100 * sleep_ns / total_ns);
}
