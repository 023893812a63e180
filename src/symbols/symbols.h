/*
 * What lockprof knows of traced programs' code and data: mappings, unwind rules and names.
 *
 * The files belong to the target and are untrusted. A file that cannot be read costs its own names
 * and leaves a warning; no function here fails or blocks for long. Strings that are returned live
 * as long as the space that they came from.
 */
#pragma once

#include <glib.h>

#include "bpf/abi/rule.h"
#include "profile/frame.h"
#include "profile/warning.h"

/* The cache of open files, shared by all processes. */
struct symbols;
/* One file. It stays open while a space that has ever mapped it lives. */
struct module;
/* The address space of one process, from its fork or exec to its exit or next exec. */
struct space;

struct symbols_options {
	bool debuginfod; /* may use the network */
};

struct symbols *symbols_create(const struct symbols_options *options);
void symbols_destroy(struct symbols *symbols);
/* Returns each new struct warning once: a corrupt file, or what would give more names. */
GArray *symbols_take_warnings(struct symbols *symbols);

/* An executable mapping, as /proc/PID/maps or a perf MMAP2 record gives it. */
struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t device;
	uint64_t inode;	  /* 0 for anonymous memory */
	const char *path; /* in the process's mount namespace; or "[vdso]", "//anon"... */
};

struct space *space_create(struct symbols *symbols, uint32_t pid);
/* Has what the parent has mapped now. With its own pid, the original can keep the past. */
struct space *space_fork(const struct space *parent, uint32_t pid);
struct space *space_exec(const struct space *former);
void space_destroy(struct space *space);
/* Adds the mappings of the running process. False if it is gone or did not answer in time. */
bool space_load(struct space *space);
/* Loads again if the process did not answer in time. True if it now has. */
bool space_catch_up(struct space *space);
/* Opens the file now, as it may soon be gone. True if other code was at these addresses. */
bool space_map(struct space *space, const struct mapping *mapping);
/* False if nothing is known of its mappings. */
bool space_has_code(const struct space *space);
/* Whether a file's code is at any of the mapping's addresses. */
bool space_has_file_under(const struct space *space, const struct mapping *mapping);

uint32_t space_pid(const struct space *space);
/* To be destroyed by the caller: see target/remote.h. */
struct remote *space_open_memory(const struct space *space);
void space_renew_memory(const struct space *space, struct remote *memory);
/* Adds a sentence to those of symbols_take_warnings(). */
void space_warn_of_gap(struct space *space, enum gap gap, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
#define space_warn(space, ...) space_warn_of_gap(space, GAP_NONE, __VA_ARGS__)
/* Rises whenever another file is mapped. */
uint32_t space_count_modules(const struct space *space);
/* A place for what another part keeps for as long as the space lives. A fork's is empty. */
GData **space_notes(struct space *space);

/* A place in code, which stays true whatever is mapped later. */
struct code_address {
	struct module *module; /* NULL for anonymous or unmapped memory */
	uint64_t address;      /* in the ELF file; with no module, in memory */
	bool exact;	       /* see FRAME_EXACT */
	uint32_t sp;	       /* the low bits of its frame's stack pointer, where that is known */
	const struct frame *named; /* in place of all those, for a frame that a runtime has named */
};

struct code_address space_locate(struct space *space, uint64_t frame);

/* A copy of the top of a stack. Pages that could not be read are zero. */
struct stack_copy {
	uint64_t address;
	size_t size_bytes;
	const void *bytes;
};

/* Told each frame's rule, so that the kernel side can take that step itself from now on. */
typedef void (*rule_learner)(void *context, uint64_t frame, struct rule rule);

/*
 * Gives the rule of a frame in generated code, and its guard's check. RULE_NONE says that the code
 * is gone. False leaves it to be guessed.
 */
typedef bool (*code_explainer)(void *context, uint64_t frame, struct rule *rule, uint32_t *check);

/* For a frame with RULE_FLAG_V8, and the two words below its fp: returns its label, or 0. */
typedef uint64_t (*frame_labeller)(void *context, uint64_t fp, uint64_t v8_context,
				   uint64_t function);

/* Any member may be NULL. */
struct unwind_help {
	rule_learner learn;
	code_explainer explain;
	void *context;
	frame_labeller label;
	/* In this file, what has no call frame information was generated as the file was built. */
	const struct module *with_generated_code;
};

/*
 * Appends to `places` the frame at `from` and its callers, until the array holds `max_depth`.
 * Returns true if the thread's start was reached. This runs during the trace: it reads no debug
 * information that it can do without.
 */
bool space_unwind(struct space *space, struct cursor from, const struct stack_copy *copy,
		  size_t max_depth, GArray *places, struct unwind_help help);

/*
 * Appends to `frames` (of struct frame) the names of a stack, leaf first, with inlined functions
 * and those that tail calls hid. `plumbing` is set only where a frame's own runtime says so.
 */
void space_symbolize(struct space *space, const struct code_address *places, size_t count,
		     GArray *frames);

/* Any function of libc would do, to stand for it in space_prepare_names(). */
#define LIBC_FUNCTION "pthread_create"
/*
 * Reads the debug information of the module that exports this function. That may take 100 ms, in
 * which no question of the kernel side is answered, so it is best done before the trace.
 */
void space_prepare_names(struct space *space, const char *function);

/* Like space_symbolize(), from the symbol tables alone, which is quick: one frame for each, and no
 * lines. */
void space_name_functions(struct space *space, const struct code_address *places, size_t count,
			  GArray *frames);

/*
 * Returns whether the code that this frame returns to soon tries to take a lock, as the loop of a
 * spinlock does.
 */
bool space_tries_lock_after(struct space *space, const struct frame *frame);

enum loop {
	LOOP_NONE,
	LOOP_WAITS,    /* it does no work, and ends when another thread changes what it reads */
	LOOP_FOR_LOCK, /* the same, and it takes a lock */
	LOOP_RETRIES,  /* it works, and begins again if a compare-and-swap of a fixed variable fails
			*/
};

/*
 * Returns the kind of loop that a leaf is in. For any other frame, it is the loop around its call.
 */
enum loop space_find_loop(struct space *space, const struct frame *frame, bool is_leaf);

/*
 * The linker's names of what the function of a symbolized frame calls directly, up to a NULL.
 * Callees without a name are left out, and code that cannot be read has none.
 */
const char *const *space_callees(struct space *space, const struct frame *frame);

struct variable {
	char *name; /* "cache.shards[3].lock", "cache+0x38" or "lock"; the caller frees it */
	const char *symbol; /* the whole variable: "cache" */
	uint64_t address;   /* where the object that `name` names begins */
	const char *file;   /* where it is declared, or NULL */
	uint32_t line;
};

/* The address of a function or variable that one of the modules exports, or 0. */
uint64_t space_find_export(const struct space *space, const char *name);

/* The same, from the program's own file and the modules that match the patterns alone. */
uint64_t space_find_export_of(const struct space *space, const char *modules, const char *name);

/* The address of a symbol that the module need not export; or 0, as in a stripped file. */
uint64_t space_find_symbol(const struct space *space, const struct module *module,
			   const char *name);

/*
 * The name of the module's variable or constant that has this address in it, to be freed; or NULL.
 */
char *space_name_object(const struct space *space, const struct module *module, uint64_t address);

/* The address of the module's variables that start as zeros, or 0. */
uint64_t space_find_bss(const struct space *space, const struct module *module,
			uint64_t *size_bytes);

/*
 * The offset of the first member that an exported function uses, as its code has it; or 0. This
 * tells a structure's layout where a library's version does not.
 */
int64_t space_first_member(const struct space *space, const char *modules, const char *function);

/* The module whose static data is at this address, or NULL. */
const struct module *space_data_module(const struct space *space, uint64_t address);
/* Its name, as frames have it; or NULL. */
const char *space_data_module_name(const struct space *space, uint64_t address);

/*
 * Names the lock at an address in a module's static data. With DWARF, the path ends at the
 * outermost object that is a lock (a pthread_mutex_t, a std::mutex, Rust's Mutex<T>), which may
 * begin before `address`. False for the heap, stacks and stripped data.
 */
bool space_variable(struct space *space, uint64_t address, struct variable *variable);
