/* The recent long holds of each lock, which tell who held it during any one wait. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi.h"

/* One holder's part of a span of time. */
struct held {
	struct tally_key key; /* of its holds */
	uint64_t ns;
};

struct holds;

struct holds *holds_create(void);
void holds_destroy(struct holds *holds);

void holds_add(struct holds *holds, const struct long_hold_record *record);
/*
 * Returns a struct held for each holder between the two times, the longest first. They add up to no
 * more than that time. The caller unrefs the array.
 */
GArray *holds_between(const struct holds *holds, uint64_t blame_id, uint64_t from_ns,
		      uint64_t to_ns);
