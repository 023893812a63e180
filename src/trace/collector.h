/*
 * The thread that keeps a trace's time. It empties the ring and the tables into the backlog, and
 * ends each slice, and the trace, when that is due. It names nothing, writes nothing out and never
 * waits for the reader, so what it does is on time however far behind the reader is.
 */
#pragma once

#include "trace/backlog.h"
#include "trace/goroutines.h"

#define ENDING_FDS 2

/* Whatever ends a trace from outside. */
struct ending {
	/* Called from the collector's thread: often, and as soon as one of `fds` is readable. */
	bool (*has_come)(void *context);
	void *context;
	int fds[ENDING_FDS];
};

struct collector_plan {
	const struct trace_options *options;
	struct capture *capture;
	struct backlog *backlog;
	struct goroutines *goroutines; /* or NULL */
	struct ending ending;
	uint64_t collect_ns;	     /* how often the tables are emptied */
	uint64_t long_wait_floor_ns; /* what capture_send_waits_from() begins each slice with */
};

struct collector;

/* Begins the trace. Nothing else may poll the capture, or write to the backlog, from here on. */
struct collector *collector_start(const struct collector_plan *plan, GError **error);
/* Ends the trace if it has not ended, and then the thread. */
void collector_destroy(struct collector *collector);

/* On the clock of capture_now_ns(). */
uint64_t collector_start_ns(const struct collector *collector);
/* How many waits, or sleeps and samples, have been collected so far. */
uint64_t collector_count_events(const struct collector *collector);
/* For how long in all the hooks have been detached. */
uint64_t collector_unhooked_ns(const struct collector *collector);

/* Each asks for an edge at once; after collector_stop(), it is the last. */
void collector_cut(struct collector *collector);
void collector_stop(struct collector *collector);
