/*
 * A language's virtual machine in one process, read from its memory while it runs.
 *
 * Most functions take the time of the event that they are for. Memory that was read since then is
 * as good as a new reading, so a backlog of events shares its pages.
 */
#pragma once

#include "runtimes/runtime.h"
#include "target/remote.h"

struct vm;

/* How to read one kind of machine. Those after find_layout() may be NULL. */
struct vm_reader {
	enum vm_kind kind;
	/*
	 * Returns a new machine if the process has one, and else NULL. vm.c sets the common
	 * members.
	 */
	struct vm *(*open)(struct space *space);
	void (*destroy)(struct vm *vm);
	/* Sets layout.kind, unless the machine has not started yet, or vm_give_up() is called. */
	void (*find_layout)(struct vm *vm);
	/*
	 * Gives the rule and guard for a frame of generated code. Returns false if it is not such
	 * code.
	 */
	bool (*explain_code)(struct vm *vm, uint64_t frame, struct rule *rule, struct guard *guard);
	/* A frame_labeller, which a machine needs if its rules have RULE_FLAG_V8. */
	uint64_t (*label_frame)(struct vm *vm, uint64_t context, uint64_t function);
	/*
	 * Appends a const struct frame * for each function at a place in generated code. Returns
	 * false to leave the place as it is. `callee` is NULL for a leaf.
	 */
	bool (*name_code)(struct vm *vm, const struct code_address *place,
			  const struct code_address *callee, GPtrArray *frames);
	/*
	 * Reads the frames of a sleeping thread's state. It runs on the collector's thread, so has
	 * no vm.
	 */
	void (*read_script)(const struct vm_layout *layout, struct remote *memory, uint64_t state,
			    struct script *script);
	/* The native function that runs scripts, which stands for frames that have no anchor. */
	const char *interpreter_function;
	/* NULL for a frame that is not worth showing. */
	const struct frame *(*name_script_frame)(struct vm *vm, const struct script_frame *frame);
	/* Returns the name of the thread with this state, to be freed, or NULL. */
	char *(*name_thread)(struct vm *vm, uint64_t state);
};

/* The first member of each machine's own structure. */
struct vm {
	const struct vm_reader *reader;
	struct space *space;
	const struct module *interpreter; /* the file that runs its scripts, if it has any */
	const struct module *with_generated_code; /* see struct unwind_help */
	struct vm_layout layout;
	struct remote *memory; /* set whenever a method is called */
	uint64_t memory_ns;    /* when that was opened */
	bool is_unreadable;

	/* Private. */
	uint32_t failures;
	int64_t failed_us; /* the last that counted */
	GHashTable *frames;
	GStringChunk *strings;
};

/*
 * Returns the process's machine, which lives as long as the space. Returns NULL if there is none,
 * if it cannot be read, or if `space` is NULL.
 */
struct vm *vm_of(struct space *space, uint64_t time_ns);
#define VM_NOW UINT64_MAX

/*
 * Returns the layout, and looks for it if it is not yet known. Returns NULL until then, and for
 * NULL.
 */
const struct vm_layout *vm_layout(struct vm *vm);
/*
 * An interpreter may free a function before it is named, so nothing slow should come between. This
 * reads the debug information that all its stacks need, by naming a place in it and one in libc.
 */
void vm_prepare_names(struct vm *vm);
/* Puts the machine's frames in their places among the native ones. `script` may be NULL. */
void vm_name_stack(struct vm *vm, GArray **places, const struct script *script, bool *is_whole);
/* Returns the machine's name for a thread, to be freed, or NULL. The machine may be NULL. */
char *vm_name_thread(struct vm *vm, uint64_t thread_pointer);
/*
 * Reads a sleeping thread's interpreted frames, and returns false if it has none. It takes no
 * struct vm, so that the collector's thread can call it.
 */
bool vm_read_script(const struct vm_layout *layout, struct remote *memory, uint64_t thread_pointer,
		    struct script *script);

/* ---- For the machines themselves ---- */

/* Returns a copy of the frame, strings and all, that lives as long as the machine. */
const struct frame *vm_keep_frame(struct vm *vm, struct frame frame);
/* Finds where threads keep their state, from one whose control block and state are known. */
bool vm_find_slot(struct vm *vm, uint64_t block, uint64_t state);
/* Warns that the machine cannot be read, and with what consequence. Its frames then stay native. */
void vm_give_up(struct vm *vm, const char *name, const char *consequence);
/* A layout may be half built as the machine starts, so only a few failures in a row are final. */
bool vm_fails_for_good(struct vm *vm);
