/* Finds the locks that a goroutine holds, which Go does not record, from its stack and its code. */
#pragma once

#include "runtimes/go/go_goroutines.h"
#include "symbols/go_locks.h"

struct go_holding {
	uint64_t lock;
	bool is_shared;
	bool is_sure;
	uint32_t frame; /* an index in the struct go_stack */
	uint64_t call;	/* the address in memory at which it was taken */
};

/* One search, which leaves out what it cannot work out in the time that `locks` is allowed. */
struct go_search {
	struct go_locks *locks;
	struct remote *memory;
	GHashTable *wanted; /* its keys are the addresses of locks */
};

/* Appends a struct go_holding for each of the wanted locks that this stack holds. */
void go_holds_find(const struct go_search *search, const struct go_stack *stack, GArray *holdings);
