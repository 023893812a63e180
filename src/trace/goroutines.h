/*
 * Keeps probes on the mutexes of the targets that are Go programs.
 *
 * Each hit is a trap that costs the target microseconds, whatever the BPF program then does. So the
 * probes go when the budget takes the hooks away, and the programs' semaphores are sampled instead.
 * All totals then come from those samples, and in bursts the probes give only examples. The same
 * holds while more goroutines wait than can be listed.
 */
#pragma once

#include "capture/capture.h"
#include "resolve/tasks/parked.h"

struct goroutines;

/* Whether any of these pids runs Go. The probes' programs are slow to load, so ask this first. */
bool goroutines_run_in_any(struct symbols *symbols, const GArray *pids);

/* The capture must have been planned with `probes_goroutines`. It owns neither argument. */
struct goroutines *goroutines_create(struct capture *capture, struct parked *parked, double budget);
void goroutines_destroy(struct goroutines *goroutines);

/* Probes a target, if it is a Go program that has no probes yet. */
void goroutines_add(struct goroutines *goroutines, struct process *process);
/* The process has ended at this time, or has become another program. 0 is any that has ended. */
void goroutines_remove(struct goroutines *goroutines, uint32_t pid, uint64_t time_ns);
/* Books what has been sampled up to this time. */
void goroutines_collect(struct goroutines *goroutines, uint64_t until_ns);
/*
 * Once the probes have been back for a while, lists the parked goroutines and stops sampling. Call
 * it now and then.
 */
void goroutines_relist(struct goroutines *goroutines, const struct processes *processes);
/* For a finished slice: warns of a program that has been neither probed nor sampled in it. */
void goroutines_describe(struct goroutines *goroutines, struct profile *slice);

/* The reader's thread calls all of the above. These two are for the collector's, and never wait. */
void goroutines_follow_hooks(struct goroutines *goroutines, bool are_attached);
/* Returns all the waiting that has been sampled so far. */
uint64_t goroutines_sampled_ns(const struct goroutines *goroutines);
