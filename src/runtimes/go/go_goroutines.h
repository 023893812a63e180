/* The runtime's own record of each goroutine, and the stack that it has saved there. */
#pragma once

#include "bpf/abi.h"
#include "symbols/go_code.h"
#include "target/remote.h"

/* The start of runtime.g. Of its last two words, the second holds the frame pointer until 1.24. */
struct go_head {
	uint64_t stack_low, stack_high, unused[4], thread;
	uint64_t sp, pc, self, more[2], frame_pointers[2];
};

/* Returns the address of the slice runtime.allgs, or 0. It is the same in every version. */
uint64_t go_goroutines_find(struct space *space, struct remote *memory);

/* Offsets in the runtime's structures. */
struct go_layout {
	uint32_t since;				   /* the first version that has them */
	uint32_t syscall_sp, status, parks, start; /* in a g */
	uint32_t thread_id;			   /* in an m */
	uint32_t next_case, channel;		   /* in a sudog */
	uint32_t element_type;			   /* in an hchan */
	uint32_t reader;			   /* in a pollDesc */
};

/* The version must be one that go_sync_knows(). */
const struct go_layout *go_layout_of(uint32_t version);

enum go_status {
	GO_GONE,
	GO_RUNNABLE,
	GO_RUNNING,
	GO_IN_SYSCALL,
	GO_WAITING
};

struct goroutine {
	uint64_t address;
	uint64_t id;
	enum go_status status;
	uint8_t parks;	  /* rises each time that it stops running */
	uint64_t start;	  /* the address of its first function */
	uint64_t thread;  /* its m */
	uint64_t waiting; /* its first sudog, while it waits for channels */
	uint64_t pc, sp, link, stack_low, stack_high;
};

/* One that is dead, or is no goroutine at all, is GO_GONE. */
struct goroutine go_goroutines_read(const struct go_layout *layout, struct remote *memory,
				    uint64_t address);

struct go_frame {
	uint64_t address; /* in memory: within its call, unless it is exact */
	bool is_exact;	  /* it was interrupted there */
	const struct go_place *place;
	uint64_t entry_sp; /* the stack pointer at its function's entry */
};

struct go_stack {
	uint64_t key; /* a hash of the addresses */
	uint32_t depth;
	bool is_whole;
	struct go_frame frames[ABI_MAX_FRAMES]; /* leaf first, without runtime.goexit */
};

/* Returns false if it is no stack, as when the goroutine has run on since it was read. */
bool go_goroutines_unwind(struct go_places *places, struct remote *memory,
			  const struct goroutine *goroutine, struct go_stack *stack);
/* Returns the innermost frame of this function, or NULL. */
const struct go_frame *go_stack_find(const struct go_stack *stack, const char *function);
/* Go keeps an argument in the caller's frame, if the function needs it after a call. */
uint64_t go_frame_first_argument(const struct go_frame *frame, struct remote *memory);
