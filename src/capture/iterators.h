/* Runs the task iterator: over the whole machine, or over just the threads of the roster. */
#pragma once

#include "capture/tables.h"

/*
 * Each appends to an array of struct thread_snapshot, and returns false if it has failed. The
 * caller has set control.pass and control.scan_number, and runs one at a time.
 */
bool iterators_scan_machine(const struct lockprof_bpf *skeleton, GArray *snapshots);
bool iterators_scan_roster(const struct lockprof_bpf *skeleton, const struct tables *tables,
			   GArray *snapshots);
/*
 * These append one process's channels or threads, and stop soon after `most` of them. They fail
 * before Linux 6.1.
 */
bool iterators_glance(const struct lockprof_bpf *skeleton, uint32_t pid, GArray *snapshots,
		      guint most);
bool iterators_list_channels(const struct lockprof_bpf *skeleton, uint32_t pid, GArray *channels,
			     guint most);
