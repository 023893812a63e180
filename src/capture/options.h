/* What to trace, and how. */
#pragma once

#include <glib.h>

#include "profile/profile.h"

struct trace_options {
	enum mode mode;
	GArray *pids; /* of uint32_t; empty: any */
	GArray *tids;
	char **command;	      /* NULL, or a vector that ends in NULL */
	uint64_t duration_ns; /* 0: until a signal or the targets' exit */
	bool exact;
	uint32_t max_stack;
	uint32_t max_entries;
	bool debuginfod;
};

#define TRACE_DEFAULT_MAX_STACK 128
#define TRACE_LIMIT_MAX_STACK 256
#define TRACE_DEFAULT_MAX_ENTRIES 500000
#define TRACE_LIMIT_IDS 64
