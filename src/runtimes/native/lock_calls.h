/* The functions of C libraries and allocators that --holds and --lock-order probe. */
#pragma once

#include "bpf/abi.h"
#include "symbols/symbols.h"

struct lock_point {
	uint64_t file_offset;
	union lock_cookie cookie;
};

enum lock_points {
	POINTS_OF_PLAIN_MUTEX, /* just pthread_mutex_lock and pthread_mutex_unlock */
	POINTS_OF_HOLDS,
	POINTS_OF_ORDER, /* also where locks are made, destroyed and freed */
};

/*
 * Returns an array of struct lock_point, in the order of attaching. It is empty for most modules.
 */
GArray *lock_calls_find(struct module *module, enum lock_points wanted);
