#include "workload.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>

/* Leaves the larger of the two in *slot, and returns the smaller. */
static uint64_t keep_larger(_Atomic uint64_t *slot, uint64_t value)
{
	uint64_t kept = *slot;

	while (value > kept) {
		if (atomic_compare_exchange_weak(slot, &kept, value))
			return kept;
	}
	return value;
}

void meter_add(struct meter *meter, uint64_t elapsed_ns)
{
	meter->total_ns += elapsed_ns;
	meter->calls++;
	for (size_t i = 0; i < sizeof(meter->longest_ns) / sizeof(meter->longest_ns[0]); i++)
		elapsed_ns = keep_larger(&meter->longest_ns[i], elapsed_ns);
}

uint64_t thread_sleeps_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return (uint64_t)usage.ru_nvcsw;
}

void meter_add_sleeps(struct meter *meter, uint64_t sleeps)
{
	meter->sleeps += sleeps;
	meter->contended += sleeps > 0;
}

void truth_print(const struct meter *meter, const char *facts, ...)
{
	va_list args;

	fputs("truth: ", stdout);
	va_start(args, facts);
	vprintf(facts, args);
	va_end(args);
	if (meter)
		printf(" wait_ns=%" PRIu64 " wait_max_ns=%" PRIu64 " calls=%" PRIu64,
		       meter->total_ns, meter->longest_ns[0], meter->calls);
	if (meter && meter->least_ns)
		printf(" least_ns=%" PRIu64, meter->least_ns);
	if (meter && meter->sleeps)
		printf(" contended=%" PRIu64 " sleeps=%" PRIu64 " wait_third_ns=%" PRIu64,
		       meter->contended, meter->sleeps, meter->longest_ns[2]);
	putchar('\n');
}
