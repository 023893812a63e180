/*
 * What the ids in tallies stand for. The kernel side announces each thread, lock word and stack
 * once, and from then on sends only its id. The catalog keeps those announcements, with what the
 * later rooms work out about each.
 *
 * The catalog owns its entries. A pointer to one is good until the next sweep, or for a thread or a
 * waker, until its id is announced again.
 */
#pragma once

#include "resolve/catalog/signs.h"
#include "runtimes/native/kernel_frames.h"
#include "runtimes/runtimes.h"
#include "resolve/catalog/processes.h"

enum entry_kind {
	ENTRY_THREAD,
	ENTRY_WORD,
	ENTRY_STACK,
	ENTRY_WAKER,
	ENTRY_QUEUE,
	ENTRY_SCRIPT,
	ENTRY_KIND_COUNT
};

/* The first member of every entry. */
struct entry {
	uint64_t id;
	struct process *process; /* NULL for what is the kernel's, or outside our PID namespace */
	uint32_t unused_for;	 /* sweeps */
};

struct known_thread {
	struct entry entry;
	struct thread_record record;
	char *name; /* what its runtime calls it, which the kernel may have cut short; or NULL */
};

struct known_waker {
	struct entry entry;
	struct holder waker;
};

struct object;

/* A running vote among locks, weighted by their waiting: see objects_vote(). */
struct vote {
	struct object *object; /* the one that is in the lead, or NULL */
	uint64_t lead_ns;
};

/* An address that threads wait on: a futex word or a kernel lock. One lock may have several. */
struct word {
	struct entry entry;
	uint64_t address;
	uint32_t value;
	enum lock_hint hint;
	uint64_t class;
	uint64_t first_id;		  /* its own, unless a collector has moved its object */
	char *file_name;		  /* of an inode, or a locked file's path; or NULL */
	char *name;			  /* see `read_name` in struct runtime; may be NULL */
	GArray *mappings;		  /* with HINT_SHARED: of struct lock_mapping */
	const struct lock_kind *unmasked; /* its true kind, if it stood for another word */
	const char *symbol;		  /* of the variable that it lies in, or NULL */
	bool has_sought_symbol;

	struct vote lock; /* the lock that most of its waits are for, and so its holds */
};

/* The waiters of the places that are one lock's, or a site that releases them: see places.h. */
struct queue {
	struct entry entry;
	uint64_t number;
	const struct lock_kind *kind;
	uint64_t scope;	    /* its process and kind */
	uint64_t parent_id; /* the queue that it was merged into, or that it releases; or 0 */
	struct signs signs; /* of its waits on words that are their threads' own */

	struct vote lock; /* as for a word */
};

/* A user or a kernel stack, as addresses, leaf first. */
struct raw_stack {
	struct entry entry;
	bool is_kernel;
	bool is_whole;
	bool is_nap;	   /* see struct stack_record */
	bool is_copy;	   /* its id is its own, and not that of every stack with these frames */
	GArray *addresses; /* of struct code_address, with no module for the kernel */

	/* stacks_name() fills these in. Until then `frames` is NULL. */
	GArray *frames;
	struct wait_class class; /* of a user stack */
	enum blocking blocking;	 /* of a kernel stack */
	bool is_readers;
	char *site;

	/* places_answer() fills these in. */
	uint32_t place_flags;
	uint64_t queue_id;
	bool is_yield;
	uint64_t next_queue_id; /* of a loop that yields: where it goes on to sleep; or 0 */
};

struct catalog {
	struct processes *processes;
	struct answer_writer answers;
	uint32_t max_frames; /* of a user stack */
	/* By id. To look an entry up, use the functions below, which keep it from being swept. */
	GHashTable *entries[ENTRY_KIND_COUNT];
};

struct catalog *catalog_create(struct processes *processes, struct answer_writer answers,
			       uint32_t max_frames);
void catalog_destroy(struct catalog *catalog);

/*
 * Adds what a record announces, except for stacks. The processes must be up to date as of its time.
 */
void catalog_add_record(struct catalog *catalog, const struct record_header *record);
/* Adds a stack with no frames yet. unwinding.h gives it those. */
struct raw_stack *catalog_add_stack(struct catalog *catalog, const struct record_header *header);
/* Removes the script that came before the stack with this id. Returns it, to be freed, or NULL. */
struct script *catalog_take_script(struct catalog *catalog, uint64_t id);

/*
 * The id of a thread that is not followed, named from /proc; 0 if it is gone. With `is_process` it
 * is some thread of that process, and has a tid only if there is no other.
 */
uint64_t catalog_add_outsider(struct catalog *catalog, uint32_t id, bool is_process);

/* Each lookup returns NULL for an id that is unknown, and keeps a known one from being swept. */
struct known_thread *catalog_thread(struct catalog *catalog, uint64_t id);
struct word *catalog_word(struct catalog *catalog, uint64_t id);
/*
 * Returns the word as that user stack saw it. A word in a library is another one once a different
 * library has been loaded at that address.
 */
struct word *catalog_word_under(struct catalog *catalog, uint64_t id, uint64_t stack_id);
/* Returns the word in the form that runtimes take. NULL gives zeros. */
struct announced_lock word_announced(const struct word *word);
struct raw_stack *catalog_stack(struct catalog *catalog, uint64_t id);
struct known_waker *catalog_waker(struct catalog *catalog, uint64_t id);
struct queue *catalog_queue(struct catalog *catalog, uint64_t id);

struct queue *catalog_add_queue(struct catalog *catalog, uint64_t id);

/* What has not been looked up or announced for this many sweeps is dropped. */
#define CATALOG_SWEEPS 3

/*
 * Drops the entries that have gone unused, and calls `keep` with the lock of each word or queue
 * that stays. Call it once the records from before a tables_forget_seen() are in, with no tally
 * pending.
 */
void catalog_sweep(struct catalog *catalog, void (*keep)(struct object *object));
