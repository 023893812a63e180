/*
 * Measures what the probes on lock calls add to a hold. A trap's cost differs tenfold between
 * machines, so lockprof tries the probes on itself. It holds a mutex for a known time, and compares
 * that with the time that the probes have measured.
 */
#include <pthread.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "capture/capture.h"
#include "capture/uprobes.h"
#include "lockprof.skel.h"

#define ROUNDS 6
#define TRIALS 20
/* The longest, which an interrupt has probably fallen into, are left out. */
#define KEPT_TRIALS 18
#define HOLD_NS 50000
/* Caches are cold after a sleep, and a trap is slower. */
#define SLEEP_US 500

struct overhead {
	uint64_t least_in_hold_ns;
	uint64_t in_calls_ns;
};

static int shortest_first(const void *left, const void *right)
{
	return ascending(*(const uint64_t *)left, *(const uint64_t *)right);
}

static uint64_t usual_ns(const uint64_t *sorted_ns)
{
	uint64_t sum_ns = 0;

	for (int i = 0; i < KEPT_TRIALS; i++)
		sum_ns += sorted_ns[i];
	return sum_ns / KEPT_TRIALS;
}

static struct overhead try_holds(const volatile struct control *control, bool sleeps)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	uint64_t least_in_hold_ns = UINT64_MAX, in_calls_ns[TRIALS];

	for (int i = 0; i < TRIALS; i++) {
		uint64_t called_ns, taken_ns, held_ns, probed_ns;

		if (sleeps)
			g_usleep(SLEEP_US);
		called_ns = capture_now_ns();
		pthread_mutex_lock(&mutex);
		taken_ns = capture_now_ns();
		while ((held_ns = capture_now_ns() - taken_ns) < HOLD_NS)
			continue;
		pthread_mutex_unlock(&mutex);
		in_calls_ns[i] = capture_now_ns() - called_ns - held_ns;
		probed_ns = CLAMP(control->trial_hold_ns, held_ns, held_ns + in_calls_ns[i]);
		least_in_hold_ns = MIN(least_in_hold_ns, probed_ns - held_ns);
	}
	qsort(in_calls_ns, TRIALS, sizeof(*in_calls_ns), shortest_first);
	return (struct overhead){ least_in_hold_ns, usual_ns(in_calls_ns) };
}

/*
 * A shared machine is slow in spells, and too much taken off would hide short holds. So the trials
 * with and without a sleep take turns, and the quickest of each kind counts.
 */
uint64_t uprobes_calibrate(struct lockprof_bpf *skeleton)
{
	volatile struct control *control = &skeleton->data->control;
	uint64_t warm_ns = UINT64_MAX, cold_ns = UINT64_MAX, in_calls_ns = UINT64_MAX;

	control->is_in_trial = 1;
	for (int i = 0; i < ROUNDS; i++) {
		struct overhead warm = try_holds(control, false), cold = try_holds(control, true);

		warm_ns = MIN(warm_ns, warm.least_in_hold_ns);
		cold_ns = MIN(cold_ns, cold.least_in_hold_ns);
		in_calls_ns = MIN(in_calls_ns, warm.in_calls_ns);
	}
	control->probes_in_hold_ns[true] = cold_ns;
	control->probes_in_hold_ns[false] = warm_ns;
	control->is_in_trial = 0;
	return in_calls_ns;
}
