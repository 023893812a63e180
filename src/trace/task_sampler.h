/*
 * Samples the waiting goroutines of one program, from a thread of its own. A reading of the
 * program's memory may never return, if its mmap_lock is stuck, so nobody ever waits for that
 * thread.
 */
#pragma once

#include "runtimes/go/go_queues.h"

struct task_sampler;

/*
 * Starts to sample, as often as `allowed_cpus` pays for. It copies `sync`. Returns NULL if the
 * program's memory cannot be opened, or no thread can be started.
 */
struct task_sampler *task_sampler_start(uint32_t pid, const struct go_sync *sync,
					double allowed_cpus);
void task_sampler_stop(struct task_sampler *sampler);

/* Hands over the sightings that were made up to this time, in order. */
void task_sampler_take(struct task_sampler *sampler, uint64_t until_ns,
		       void (*handle)(void *context, struct task_sighting *sighting),
		       void *context);
/* Returns the latest census, but with all the waiting since the last call. */
struct go_census task_sampler_census(struct task_sampler *sampler);
