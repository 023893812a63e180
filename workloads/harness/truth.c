#include "workload.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>

void meter_add(struct meter *meter, uint64_t elapsed_ns)
{
	uint64_t max_ns = meter->max_ns;

	meter->total_ns += elapsed_ns;
	meter->calls++;
	while (elapsed_ns > max_ns &&
	       !atomic_compare_exchange_weak(&meter->max_ns, &max_ns, elapsed_ns))
		;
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
		       meter->total_ns, meter->max_ns, meter->calls);
	if (meter && meter->least_ns)
		printf(" least_ns=%" PRIu64, meter->least_ns);
	if (meter && meter->sleeps)
		printf(" contended=%" PRIu64 " sleeps=%" PRIu64, meter->contended, meter->sleeps);
	putchar('\n');
}
