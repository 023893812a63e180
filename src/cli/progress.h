/* The line that a terminal shows during a trace. */
#pragma once

#include <stdint.h>

struct progress {
	const char *target;
	uint64_t elapsed_ns;
	uint64_t duration_ns; /* 0 if it has no end */
	uint64_t events;
};

void progress_show(const struct progress *progress);
void progress_erase(void);
