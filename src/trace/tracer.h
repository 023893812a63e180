/*
 * A trace under way, as the reader's thread sees it. Create it, begin it, and then poll it: each
 * poll may give the profile of one slice, until an edge says that it is the last. The collector
 * keeps the time in a thread of its own, so slow polling delays the profiles and does not stretch
 * them.
 */
#pragma once

#include "trace/collector.h"

struct tracer_plan {
	const struct trace_options *options;
	const struct features *features;
	const GArray *processes;  /* of uint32_t; empty: the whole system, or a COMMAND */
	uint32_t command_pid;	  /* or 0 */
	const char *command_path; /* the program that it is about to run */
	const char *target;	  /* for people */
	struct ending ending;
	uint64_t count_events_ns; /* how old tracer_count_events() may be; 0 if it is not used */
};

struct tracer;

/* What the plan refers to must outlive the tracer. */
struct tracer *tracer_create(const struct tracer_plan *plan, GError **error);
/* Ends the collector's thread, and so all use of `ending`. Only tracer_destroy() may follow. */
void tracer_end(struct tracer *tracer);
void tracer_destroy(struct tracer *tracer);
/* Until this, it only follows processes. */
bool tracer_begin(struct tracer *tracer, GError **error);
/* On the clock of capture_now_ns(). */
uint64_t tracer_start_ns(const struct tracer *tracer);

#define TRACER_FDS 2
#define TRACER_POLL_MS 100

/* Call tracer_poll() when one of these is readable, and at least every TRACER_POLL_MS. */
void tracer_fds(const struct tracer *tracer, int fds[TRACER_FDS]);
/*
 * Does a part of the work that waits. If that completes a slice, returns its profile, which the
 * caller destroys, and sets `edge` to its end.
 */
struct profile *tracer_poll(struct tracer *tracer, struct edge *edge);

/* How many waits, or sleeps and samples, have ended so far. */
uint64_t tracer_count_events(const struct tracer *tracer);

/* Each ends the present slice at once; after tracer_stop(), it is the last. */
void tracer_cut(struct tracer *tracer);
void tracer_stop(struct tracer *tracer);
