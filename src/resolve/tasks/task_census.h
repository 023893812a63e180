/*
 * The census of tasks. At as many censuses of threads as its share of the budget pays for, it has
 * each target's runtime list its tasks (runtimes/task_list.h). Event loops are looked at in each.
 */
#pragma once

#include "capture/options.h"
#include "resolve/tasks/task_ledger.h"

struct task_census;

/* Both must outlive it. */
struct task_census *task_census_create(struct resolver *resolver,
				       const struct trace_options *options);
void task_census_destroy(struct task_census *census);

/* The scan must have a census. `at_locks` is a set of its snapshots that wait for a lock. */
void task_census_take(struct task_census *census, const struct scan *scan, GHashTable *at_locks);
/* Whether an event loop has kept work waiting at that census. */
bool task_census_has_late_loop(const struct task_census *census, const struct scan *scan);
/* Adds the slice's rows and hangs to the resolver's profile, once that has all others. */
void task_census_finish_slice(struct task_census *census, uint64_t window_ns, uint64_t end_ns);
