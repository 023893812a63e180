/*
 * How a runtime tells of its tasks: goroutines, coroutines, virtual threads or queued requests.
 *
 * At some censuses, the reader's thread has each runtime list the tasks of each target from its
 * memory. The runtime says only what it sees. resolve/tasks/ makes times of that, and finds hangs,
 * and analysis/judge/ decides which waits are idle.
 *
 * The program runs on meanwhile, and its memory is untrusted. So every walk needs a bound, and a
 * task whose parts do not fit together is left out.
 */
#pragma once

#include "profile/census.h"
#include "symbols/symbols.h"
#include "target/remote.h"

struct lock_kind;

/* Tasks at one place share one of these. It lasts until task_list_forget_stacks(). */
struct task_stack {
	GArray *frames; /* of struct frame, leaf first */
	bool is_whole;
	/* The runtime may keep here what it has worked out of the stack. g_free() frees it. */
	void *notes;
};

struct task {
	uint64_t id;   /* not 0, and the same in each list for as long as the task lives */
	uint64_t mark; /* the same while it stays in one wait, and as a rule another in the next */
	enum task_wait wait;
	struct task_stack *stack; /* NULL if it is unknown, as it may be with TASK_RUNS */

	/* Each of the rest is 0 where it is unknown, or does not apply. */
	uint64_t resource; /* what it waits for: an address, or any number that stays the same */
	/* With TASK_LOCK, which needs both and `resource`. `noun` may be a class's name instead. */
	const struct lock_kind *kind;
	const char *noun;     /* it must last as long as the space */
	bool is_reader;	      /* of a lock with readers and writers */
	bool has_timeout;     /* or some other way out, so that it is in no deadlock */
	uint32_t capacity;    /* of its queue, channel or semaphore */
	uint64_t awaited;     /* with TASK_JOIN: the one task that it waits for */
	uint32_t fd_plus_one; /* with TASK_READ and TASK_WRITE */
	/*
	 * With TASK_RUNS, the thread that it is on. With TASK_READY, that of its event loop, which
	 * is then ranked as keeping it waiting. With any other wait, a carrier that it pins. These
	 * are pthread_t values or thread pointers, or ids in the process's own PID namespace.
	 */
	uint64_t thread;
	uint64_t age_ns; /* with TASK_READY: how late it is */

	bool is_extra; /* set by task_list_add_extra() */
};

/* A task, or a thread, has something that others in the list wait for. */
struct task_hold {
	uint64_t resource;
	uint64_t task;	 /* one of the list's, or 0 */
	uint64_t thread; /* if that is 0: as in struct task */
	uint32_t frame;	 /* the index in the task's stack of the function that took it, or else 0 */
	/* The lock records it, or the evidence is as good. Only such holds make a deadlock. */
	bool is_sure;
	bool is_shared; /* others may hold it too, as readers and a pool's users do */
};

struct task_list {
	struct space *space;
	struct remote
		*memory; /* fresh for each list; its reads fail once they have taken too long */
	GArray *tasks;	 /* of struct task */
	GArray *holds;	 /* of struct task_hold */
	/*
	 * How many tasks there are, and at how many of them the runtime has looked, whether or not
	 * it could add them. task_list_includes() sets both, and 0 says that it has added all.
	 */
	uint64_t count;
	uint64_t looked_at;

	/* Private. */
	uint32_t round;
	GHashTable *stacks;
};

/* A runtime has one of these if it has tasks. */
struct task_reader {
	/* One of those in profile/traits.h, such as TASKS_GOROUTINE. */
	const char *tasks;
	/*
	 * Returns the state for the other functions, or NULL if the process has no such tasks. It
	 * is asked again now and then, so NULL must be cheap. For a version that it does not know,
	 * it calls space_warn_of_gap() with GAP_UNSEEN.
	 */
	void *(*open)(struct space *space);
	void (*close)(void *state);
	/*
	 * Adds the program's tasks, but for the runtime's own. Returns false if they cannot be read
	 * this time, or if the program does not use tasks so far.
	 */
	bool (*list)(void *state, struct task_list *list);
};

/* A list has about this many tasks at most. Of more, it has a sample, and another each time. */
#define TASKS_MOST_LISTED 1024

/*
 * Returns whether to look at the task with this index among `count`. Neighbours are mostly chosen
 * together, as they share pages. A holder may be added though it was not chosen: see below.
 */
bool task_list_includes(struct task_list *list, uint64_t index, uint64_t count);

void task_list_add(struct task_list *list, const struct task *task);
/* Adds a task that is outside the sample, and is needed only as a holder. */
void task_list_add_extra(struct task_list *list, const struct task *task);
void task_list_add_hold(struct task_list *list, const struct task_hold *hold);

/* `key` is a hash of whatever the frames are named from. Returns NULL if it is new. */
struct task_stack *task_list_find_stack(const struct task_list *list, uint64_t key);
/* Takes the frames, whose strings must last as long as the space, and marks the plumbing. */
struct task_stack *task_list_add_stack(struct task_list *list, uint64_t key, GArray *frames,
				       bool is_whole);

/* ---- For whoever asks for the lists ---- */

struct task_list task_list_create(struct space *space);
void task_list_clear(struct task_list *list);
/* Empties it for the next reading, and keeps the stacks. */
void task_list_begin(struct task_list *list, struct remote *memory);
uint32_t task_list_count_stacks(const struct task_list *list);
void task_list_forget_stacks(struct task_list *list);
