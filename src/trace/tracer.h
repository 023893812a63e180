/* A trace under way: it feeds on what the kernel sends, and yields profiles. */
#pragma once

#include "capture/features.h"
#include "capture/options.h"

struct tracer_plan {
	const struct trace_options *options;
	const struct features *features;
	const GArray *processes; /* of uint32_t; empty: the whole system, or a COMMAND */
	uint32_t command_pid;	 /* or 0 */
	const char *target;	 /* for people */
};

struct tracer;

/* What the plan refers to must outlive the tracer. */
struct tracer *tracer_create(const struct tracer_plan *plan, GError **error);
void tracer_destroy(struct tracer *tracer);
/* Until this, it only follows processes. */
void tracer_begin(struct tracer *tracer);
/* On CLOCK_MONOTONIC. */
uint64_t tracer_start_ns(const struct tracer *tracer);

#define TRACER_FDS 1
#define TRACER_POLL_MS 10

/* Call tracer_poll() when one of these is readable, and at least every TRACER_POLL_MS. */
void tracer_fds(const struct tracer *tracer, int fds[TRACER_FDS]);
void tracer_poll(struct tracer *tracer);

/* Whether options->max_events have happened. */
bool tracer_has_enough(const struct tracer *tracer);
/* How many waits, or stretches of time, have ended so far. */
uint64_t tracer_count_events(struct tracer *tracer);

/* The profile of the time since the last slice, which the caller destroys. */
struct profile *tracer_slice(struct tracer *tracer, bool is_last);
