/* Tells whether a perf event on a CPU still runs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

/*
 * When its CPU goes offline an event is switched off for good, and its clock stops. The event needs
 * PERF_FORMAT_TOTAL_TIME_ENABLED; `enabled_ns` keeps that time from one call to the next.
 */
static inline bool perf_clock_has_advanced(int fd, uint64_t *enabled_ns)
{
	struct {
		uint64_t count, enabled_ns;
	} reading;

	if (read(fd, &reading, sizeof(reading)) != sizeof(reading) ||
	    reading.enabled_ns == *enabled_ns)
		return false;
	*enabled_ns = reading.enabled_ns;
	return true;
}
