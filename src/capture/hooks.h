/*
 * The BPF programs, in groups. Each group is one source of events, which is attached and detached
 * by itself, whatever the others do. One table says which group a program is in, and when a trace
 * needs it.
 */
#pragma once

#include "capture/capture.h"

enum hook_group {
	/* These list and meet threads. They stay attached for the whole trace. */
	HOOKS_THREADS,
	HOOKS_CALLS,
	HOOKS_FILE_LOCKS,
	HOOKS_CONTENTION,
	HOOKS_SCHEDULER,
	HOOKS_KERNEL_HOLDS,
	HOOKS_SAMPLES,
	/*
	 * This is the sampler, which runs only while those from HOOKS_CALLS to HOOKS_KERNEL_HOLDS
	 * are detached.
	 */
	HOOKS_TICKS,
	HOOK_GROUP_COUNT,
	/* These are attached to each target, or run by user space, as uprobes.h describes. */
	HOOKS_OF_PROBES = HOOK_GROUP_COUNT,
};

struct bpf_program;
struct hooks;

/*
 * Chooses the programs to load, once the skeleton's config is complete. It adds to that config
 * whether the events of single system calls could be had.
 */
struct hooks *hooks_create(struct lockprof_bpf *skeleton, const struct capture_plan *plan,
			   int cpus);
/* This comes before the skeleton's own end, which detaches the programs that have links. */
void hooks_destroy(struct hooks *hooks);

/* Attaches what the trace needs of a group, unless it is attached. False sets errno. */
bool hooks_attach(struct hooks *hooks, enum hook_group group);
/* Returns at once, as the kernel may take long. The events of single calls stay attached. */
void hooks_detach(struct hooks *hooks, enum hook_group group);
/* Whether the group has programs at work, which is what a trace's coverage rests on. */
bool hooks_are_attached(const struct hooks *hooks, enum hook_group group);

/* Samples the CPUs that have come online since the last call. */
void hooks_follow_cpus(struct hooks *hooks);
/*
 * Gives the sampler, if it runs, another period, so that it cannot keep in step with any work. CPU
 * samples follow it, and come less often if it is calm: see CALM_SAMPLE_PERIODS.
 */
void hooks_set_clocks(struct hooks *hooks, bool is_calm);
/* Returns the sampler's clocks, or NULL while they are stopped. */
struct cpu_clocks *hooks_ticks(const struct hooks *hooks);
/* Returns how often the kernel has skipped this program, or 0 if it is not loaded. */
uint64_t hooks_times_skipped(const struct bpf_program *program);
/* Returns how many events the kernel has skipped in all, less those that a spare has taken. */
uint64_t hooks_count_missed(const struct hooks *hooks);
