/*
 * The address spaces of traced processes, as they fork, exec, map code and end. Records are read
 * some time after they were made, so a process is looked up by its pid and a time.
 */
#pragma once

#include "capture/sideband.h"
#include "runtimes/tasks.h"

/* One program in one process, for as long as none of its code is replaced. */
struct process {
	uint64_t serial; /* the same only for one program in one process */
	uint32_t pid;
	uint32_t users; /* it is kept while anything counts itself here */
	struct space *space;
	enum task_probes task_probes;
	bool has_listed_tasks; /* a census has read them from its memory */
	bool is_outside;       /* it is no target, but a wait has led to it */

	/* Private. */
	uint64_t since_ns;
	uint64_t ended_ns; /* or when its first thread did */
	bool is_stale;
	struct process *earlier; /* with the same pid */
};

/* Which new processes are followed from their start; any other is read when it is first needed. */
enum descent {
	FOLLOW_NO_CHILDREN,
	FOLLOW_CHILDREN,
	FOLLOW_ALL
};

struct processes;

struct processes *processes_create(struct symbols *symbols, enum descent descent);
void processes_destroy(struct processes *processes);

/* Returns what ran under this pid at that time, and reads /proc if it must. Pid 0 gives NULL. */
struct process *processes_find(struct processes *processes, uint32_t pid, uint64_t time_ns);
/* The latest with this pid, if it has been met and is up to date; else NULL. */
struct process *processes_peek(const struct processes *processes, uint32_t pid);
/*
 * Applies a fork, exec, mapping or exit. Returns true if code was replaced, which voids its rules.
 */
bool processes_update(struct processes *processes, const struct sideband_event *event);
/* Reads the processes that did not answer before. True, as above, if one of them now has. */
bool processes_catch_up(struct processes *processes);
/* Frees those that have ended a while ago, and have no users. */
void processes_sweep(struct processes *processes, uint64_t now_ns);
