/* Tells what a parked goroutine waits for. */
#pragma once

#include "runtimes/go/go_goroutines.h"
#include "runtimes/go/go_sync.h"
#include "runtimes/task_list.h"

/* These two are in go.c. */
extern const struct lock_kind go_kind_mutex;
extern const struct lock_kind go_kind_rwmutex;

/* What it takes to read one program's goroutines. */
struct go_program {
	struct space *space;
	const struct go_layout *layout;
	struct go_places *places;
	struct go_sync *sync;
};

/* What the functions of a stack say of its wait. It is the same for all goroutines there. */
struct go_parking {
	enum {
		GO_NOT_PARKED,
		GO_PARKED, /* `wait` says all */
		GO_SENDS,
		GO_RECEIVES,
		GO_SELECTS,
		GO_POLLS,
		GO_ACQUIRES, /* a lock */
		GO_AWAITS,   /* the first argument of its frame */
	} how;
	enum task_wait wait;
	uint32_t frame; /* the index in a struct go_stack of the one that knows more */
	bool is_rwmutex;
};

/* `frames` has the stack's names, with inlined functions. */
struct go_parking go_waits_classify(const struct go_stack *stack, const GArray *frames);
/* Fills in the task's wait and its details. Returns false if the goroutine has moved on. */
bool go_waits_read(const struct go_program *program, struct remote *memory,
		   const struct goroutine *goroutine, const struct go_stack *stack,
		   struct go_parking parking, struct task *task);
