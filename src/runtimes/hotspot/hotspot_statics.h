/* The static fields of the JDK that lead to its virtual threads, and tell their states apart. */
#pragma once

#include "runtimes/hotspot/hotspot_heap.h"

enum java_static {
	STATIC_SCHEDULER,
	STATIC_ROOT_CONTAINER,
	STATIC_CONTAINERS,
	STATIC_ROOT_THREADS,
	STATIC_POLLERS,	     /* from 22 */
	STATIC_READ_POLLERS, /* in 21, as is the next */
	STATIC_WRITE_POLLERS,
	STATIC_COUNT
};

enum virtual_state {
	VIRTUAL_ABSENT,	 /* not started, ended, or not known */
	VIRTUAL_MOUNTED, /* on a carrier, or on its way on or off */
	VIRTUAL_READY,
	VIRTUAL_PARKED,
	VIRTUAL_PINNED,	 /* parked on its carrier */
	VIRTUAL_BLOCKED, /* unmounted, for a monitor */
	VIRTUAL_WAITING, /* unmounted, in Object.wait */
};

#define MOST_VIRTUAL_STATES 32

/* Zeros are a valid start. */
struct java_statics {
	/* Private. */
	uint64_t virtual_class;
	uint64_t newest_class; /* of those that have been searched */
	struct {
		uint64_t class;
		uint32_t offset;
	} places[STATIC_COUNT];
	enum virtual_state states[MOST_VIRTUAL_STATES];
	bool has_states;
};

/* Whether the program has begun to use virtual threads. That takes only a few reads. */
bool java_statics_are_in_use(struct java_statics *statics, struct java_heap *heap);
/* Searches the classes that have been loaded since. Returns false for a JDK that is not known. */
bool java_statics_update(struct java_statics *statics, struct java_heap *heap);
/* The object that the field refers to, or 0. */
uint64_t java_static(const struct java_statics *statics, struct java_heap *heap,
		     enum java_static field);
enum virtual_state java_virtual_state(const struct java_statics *statics, struct java_heap *heap,
				      uint64_t thread);
