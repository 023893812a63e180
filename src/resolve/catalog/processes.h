/* The address spaces of traced processes, as they fork, exec, map code and end. */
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

/* What ran under this pid at that time; NULL for pid 0. */
struct process *processes_find(struct processes *processes, uint32_t pid, uint64_t time_ns);
/* The latest with this pid, if it has been met and is up to date; else NULL. */
struct process *processes_peek(const struct processes *processes, uint32_t pid);
/* True if code was replaced, so that what is known of its addresses is void. */
bool processes_update(struct processes *processes, const struct sideband_event *event);
/* Reads the processes that did not answer before. True, as above, if one of them now has. */
bool processes_catch_up(struct processes *processes);
/* Frees those that have ended a while ago, and have no users. */
void processes_sweep(struct processes *processes, uint64_t now_ns);
