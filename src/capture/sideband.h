/* What processes map, fork and exec, from perf's side-band records on every CPU. */
#pragma once

#include "symbols/symbols.h"

enum sideband_kind {
	SIDEBAND_MAP, /* executable memory was mapped */
	SIDEBAND_EXEC,
	SIDEBAND_FORK, /* a new process or, where pid == parent_pid, a new thread */
	SIDEBAND_EXIT, /* a thread has exited */
	SIDEBAND_LOST, /* records were dropped: any process may have changed */
};

struct sideband_event {
	enum sideband_kind kind;
	uint64_t time_ns; /* as kernel_clock_now_ns() */
	uint32_t pid;	  /* in lockprof's PID namespace; events of tasks outside it are dropped */
	uint32_t tid;
	uint32_t parent_pid;
	struct mapping mapping;
};

typedef void (*sideband_handler)(void *context, const struct sideband_event *event);

struct sideband;

/* Returns NULL, and sets `error`, if a CPU that is online cannot be watched. */
struct sideband *sideband_create(GError **error);
void sideband_destroy(struct sideband *sideband);
/*
 * Returns a descriptor that is readable as soon as a record waits, since a short-lived process's
 * files must be opened at once.
 */
int sideband_fd(const struct sideband *sideband);
/* Hands over, in order of time, every record that was written before this call. */
void sideband_drain(struct sideband *sideband, sideband_handler handle, void *context);
/* Opens the CPUs that have come online, or back online, since the last call. */
void sideband_follow_cpus(struct sideband *sideband);
