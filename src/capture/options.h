/*
 * What to trace, and how. A command fills these in, and the capture turns them into the programs'
 * config (setup.h). A capture keeps a pointer to them, so they must outlive it.
 */
#pragma once

#include <glib.h>

#include "bpf/abi/basics.h"
#include "profile/profile.h"

struct trace_options {
	enum mode mode;

	/*
	 * These are the targets. Different kinds intersect, and an empty array or NULL means "any".
	 */
	GArray *pids;	     /* of uint32_t */
	GPtrArray *programs; /* of char *: the names that -p gave, whose processes join `pids` */
	bool children;	     /* their descendants are targets too, present and future */
	bool no_children;    /* not even their workers are */
	bool no_follow;	     /* no process outside the targets is looked at */
	GArray *tids;
	GArray *cpus;
	const char *cgroup; /* as the user gave it; nested cgroups are included */
	const char *comm;   /* the name of a thread, or of its process */
	bool has_uid;
	uint32_t uid;
	char **command; /* NULL, or a vector that ends in NULL */

	uint64_t delay_ns;
	uint64_t duration_ns; /* 0: until a signal or the targets' exit */
	uint64_t interval_ns; /* the length of a slice, or 0 for only one */
	uint64_t max_events;  /* 0: no limit */
	uint64_t min_wait_ns;
	double budget; /* as it was given, or 0: see trace_budget() */
	bool is_watching;

	uint32_t long_waits; /* how many of the longest waits each slice keeps one by one */
	uint32_t sample_hz;  /* with SOURCE_ONCPU */
	const GPtrArray
		/*
		 * Any sleep under these functions is a wait for a lock. It is of char *, and may be
		 * NULL.
		 */
		*as_lock;
	const char *switch_on; /* a function, or NULL */
	const char *switch_off;
	bool holds;
	bool lock_order;
	/*
	 * With `holds`, this says whether a report may show a lock. If it is NULL, any may be
	 * shown. A lock on the heap has no name.
	 */
	bool (*may_show_lock)(const void *filter, const struct lock_info *lock);
	const void *filter;
	bool wakers;
	bool exact;
	uint32_t max_stack;
	uint32_t max_entries;
	bool debuginfod;
};

/* Whether there is a target that a thread can join or leave while it runs. */
static inline bool trace_has_scope(const struct trace_options *options)
{
	return options->cgroup || options->comm || options->has_uid;
}

/* Whether the descendants that run the same program, as a server's workers do, are targets. */
static inline bool trace_takes_workers(const struct trace_options *options)
{
	return options->pids && options->pids->len && !options->children && !options->no_children &&
	       !(options->tids && options->tids->len);
}

static inline bool trace_follows_holds(const struct trace_options *options)
{
	return options->holds || options->lock_order;
}

static inline bool trace_has_switches(const struct trace_options *options)
{
	return options->switch_on || options->switch_off;
}

/* Returns one of the options that place probes in the targets, or NULL if none is given. */
static inline const char *trace_probing_option(const struct trace_options *options)
{
	return options->holds	     ? "--holds"
	       : options->lock_order ? "--lock-order"
	       : options->switch_on  ? "--switch-on"
	       : options->switch_off ? "--switch-off"
				     : NULL;
}

/* Whether holders are blamed for just the waits that pass -m. Shorter ones are too many to send. */
static inline bool trace_blames_by_wait(const struct trace_options *options)
{
	return mode_shows_locks(options->mode) && options->min_wait_ns >= LONG_HOLD_NS;
}

/* This is the interval of the commands that always cut a trace into slices. */
#define TRACE_DEFAULT_INTERVAL_NS 1000000000
#define TRACE_DEFAULT_LONG_WAITS 100

#define TRACE_DEFAULT_PERCENT 2
#define TRACE_DEFAULT_WATCH_PERCENT 1

/* Returns the share of all the CPUs' time that the trace may take, or 0 if there is no limit. */
static inline double trace_budget(const struct trace_options *options)
{
	if (options->budget)
		return options->budget < 1 ? options->budget : 0;
	if (options->exact || trace_probing_option(options))
		return 0;
	if (options->is_watching)
		return TRACE_DEFAULT_WATCH_PERCENT / 100.0;
	/* To count events, it must see them all. */
	if (!mode_shows_locks(options->mode) || options->max_events)
		return 0;
	return TRACE_DEFAULT_PERCENT / 100.0;
}

#define TRACE_DEFAULT_SAMPLE_HZ 99
#define TRACE_LIMIT_SAMPLE_HZ 10000
#define TRACE_DEFAULT_MAX_STACK 128
#define TRACE_LIMIT_MAX_STACK 256
#define TRACE_DEFAULT_MAX_ENTRIES 200000
#define TRACE_LIMIT_IDS 64
