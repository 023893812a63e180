/* What a trap costs differs tenfold between machines, so lockprof tries the probes on itself. */
#include <pthread.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "capture/capture.h"
#include "capture/uprobes.h"
#include "lockprof.skel.h"

#define TRIALS 60
/* The longest, which an interrupt has probably fallen into, are left out. */
#define KEPT_TRIALS 54
#define HOLD_NS 50000
/* Caches are cold after a sleep, and a trap is slower. */
#define SLEEP_US 500

struct overhead {
	uint64_t in_hold_ns;
	uint64_t in_calls_ns;
};

static int shortest_first(const void *left, const void *right)
{
	return ascending(*(const uint64_t *)left, *(const uint64_t *)right);
}

static uint64_t usual_ns(uint64_t *trials_ns)
{
	uint64_t sum_ns = 0;

	qsort(trials_ns, TRIALS, sizeof(*trials_ns), shortest_first);
	for (int i = 0; i < KEPT_TRIALS; i++)
		sum_ns += trials_ns[i];
	return sum_ns / KEPT_TRIALS;
}

static struct overhead try_holds(const volatile struct control *control, bool sleeps)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	uint64_t in_hold_ns[TRIALS], in_calls_ns[TRIALS];

	for (int i = 0; i < TRIALS; i++) {
		uint64_t called_ns, taken_ns, held_ns;

		if (sleeps)
			g_usleep(SLEEP_US);
		called_ns = capture_now_ns();
		pthread_mutex_lock(&mutex);
		taken_ns = capture_now_ns();
		while ((held_ns = capture_now_ns() - taken_ns) < HOLD_NS)
			continue;
		pthread_mutex_unlock(&mutex);
		in_calls_ns[i] = capture_now_ns() - called_ns - held_ns;
		in_hold_ns[i] =
			CLAMP(control->trial_hold_ns, held_ns, held_ns + in_calls_ns[i]) - held_ns;
	}
	return (struct overhead){ usual_ns(in_hold_ns), usual_ns(in_calls_ns) };
}

uint64_t uprobes_calibrate(struct lockprof_bpf *skeleton)
{
	volatile struct control *control = &skeleton->data->control;
	struct overhead warm;

	control->is_in_trial = 1;
	control->probes_in_hold_ns[true] = try_holds(control, true).in_hold_ns;
	warm = try_holds(control, false);
	control->probes_in_hold_ns[false] = warm.in_hold_ns;
	control->is_in_trial = 0;
	return warm.in_calls_ns;
}
