/*
 * Turns successive readings of a Go program's semaphores into sightings. A queue's length is a
 * sample of its brief waits. One whose first waiter stays the same for long has had no release, and
 * then its waiters are followed one by one.
 */
#pragma once

#include "runtimes/go/go_sync.h"

struct go_queues;

/* It takes `sync`. */
struct go_queues *go_queues_create(struct go_sync *sync, uint64_t start_ns);
void go_queues_destroy(struct go_queues *queues);

/* What one reading has found. */
struct go_census {
	uint64_t wait_ns; /* of all waiters, since the reading before */
	uint32_t waiters;
	uint32_t followed;
};

/* Reads the semaphores once, and appends to an array of struct task_sighting. */
struct go_census go_queues_sample(struct go_queues *queues, struct remote *memory, uint64_t time_ns,
				  GArray *sightings);
