#include "workload.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void meter_add(struct meter *meter, uint64_t elapsed_ns)
{
	uint64_t max_ns = meter->max_ns;

	meter->total_ns += elapsed_ns;
	meter->calls++;
	while (elapsed_ns > max_ns &&
	       !atomic_compare_exchange_weak(&meter->max_ns, &max_ns, elapsed_ns))
		;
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
	putchar('\n');
}
