/*
 * Keeps probes on the mutexes of the targets that are Go programs.
 *
 * Each hit is a trap that costs the target microseconds, whatever the BPF program then does. So in
 * a storm a thread of its own takes the probes out for most of the time, and the waits that are
 * seen between those rests stand for the others.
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
/*
 * Once a storm is over, finds the goroutines that parked while the probes were out. A hang is one
 * way for a storm to end. Call it now and then, from the thread that adds programs.
 */
void goroutines_relist(struct goroutines *goroutines, const struct processes *processes);
/*
 * For a finished slice: warns if the probes have rested in it. The last slice also gets an estimate
 * for the part of a rest that no window stands for, because the trace ended first.
 */
void goroutines_describe(struct goroutines *goroutines, struct profile *slice, uint64_t end_ns,
			 bool is_last);
