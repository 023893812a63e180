/* Shows and erases the progress line. Call these only if standard error is a terminal. */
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
