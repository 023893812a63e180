/*
 * Keeps probes on the mutexes of the targets that are Go programs.
 *
 * Each hit is a trap that costs the target microseconds, whatever the BPF program then does. So in
 * a storm a thread of its own takes the probes out for most of the time, and the waits that are
 * seen between those rests stand for the others.
 */
#pragma once

#include "capture/capture.h"
#include "resolve/rows/parked.h"

struct goroutines;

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
/* Whether the probes have rested since the last call. */
bool goroutines_take_rests(struct goroutines *goroutines);
/* How much of the last rest no window stands for, since the trace has ended first. */
uint64_t goroutines_unseen_ns(struct goroutines *goroutines, uint64_t end_ns);
