/*
 * Gives the objects that tasks wait for numbers that stay the same when the collector moves them.
 */
#pragma once

#include "runtimes/hotspot/hotspot_heap.h"

struct identities {
	/* Private. */
	GHashTable *by_number;
	GHashTable *by_address;
	GHashTable *by_witness;
	uint32_t collections; /* that the JVM had begun at the last list */
};

struct identities identities_create(void);
void identities_clear(struct identities *identities);
/* Replaces each address that is a `resource` of the list's tasks or holds with its number. */
void identities_apply(struct identities *identities, struct java_heap *heap,
		      struct task_list *list);
