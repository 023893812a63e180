/*
 * What lockprof knows of one library, language or server: how to recognise its frames, which kinds
 * of lock they mean, and where such a lock and its owner lie. Each is a struct runtime in one of
 * the rooms here, and a row of the table in runtimes.c.
 *
 * Functions are matched short (no arguments or templates) and bare (without the underscores and the
 * GI_ that libc puts before them), against the patterns of base/patterns.h. All that is read from
 * a traced process is untrusted, and may change meanwhile.
 */
#pragma once

#include "bpf/abi.h"
#include "profile/profile.h"
#include "runtimes/answer_writer.h"
#include "runtimes/fingerprints.h"
#include "runtimes/task_list.h"
#include "runtimes/tasks.h"
#include "symbols/symbols.h"

/* The files of the C library: glibc's, old and new, and musl's. */
#define LIBC_MODULES "libc.so* libc-* libpthread* ld-musl*"

/* What tells one lock of a kind from another. */
enum identity {
	IDENTITY_WORD,	    /* the address that is waited on */
	IDENTITY_PLACE,	    /* each waiter has a word of its own, so the call site stands for it */
	IDENTITY_PROCESS,   /* a process has only one, and its noun is its name */
	IDENTITY_ANNOUNCED, /* the id that the kernel side gave it, in whichever process */
};

/* What the kernel side has said of a lock: see struct lock_record. */
struct announced_lock {
	uint64_t address;
	uint32_t value;
	enum lock_hint hint;
	uint64_t class;
	const char *file_name; /* or NULL */
	const char *name;      /* what a runtime's read_name() has given, or NULL */
	uint32_t pid;	       /* of the first process to wait for it; 0 is unknown */
	struct space *space;   /* likewise, or NULL */
};

/* What a futex wait shows of its word. */
struct word_use {
	uint64_t address;
	uint32_t value;
	bool is_writer;
	struct space *space; /* or NULL */
};

/* At most one of these is known; none if the lock is free, or does not say. */
struct owner {
	uint32_t tid;		/* in the PID namespace of the lock's process */
	uint64_t control_block; /* libc's, as pthread_self() gives it */
	uint64_t vm_state;	/* its virtual machine's, as vm_thread_state() gives it */
	uint32_t outer_tid;	/* in lockprof's PID namespace, and of any process */
	uint32_t outer_pid; /* likewise, where the lock does not tell a process's threads apart */

	bool is_not_alone; /* another thread may end the wait too, so it is part of no deadlock */
};

/* As much of a lock as any owner() reads. */
#define KIND_OBJECT_BYTES 32

/* One kind of lock, or of idle wait. Kinds are compared by their addresses. */
struct lock_kind {
	const char *type; /* as reports give it */
	const char *noun; /* for one without a name: "mutex in cache_get" */
	bool idle;	  /* waiting here is waiting for work */
	enum identity identity;
	bool may_be_lock;     /* its behaviour decides whether it is idle */
	bool has_word_pair;   /* waiters use either of the two futex words in eight aligned bytes */
	bool has_own_words;   /* with IDENTITY_PROCESS: each waiter sleeps on a word of its own */
	bool yields_first;    /* its waiters call sched_yield for a while before they sleep */
	bool serves_in_order; /* first come, first served */
	bool outlasts_timeouts; /* its waiters wait again at once, for ever */
	bool is_sleep;		/* it is waited for in some other sleep than a futex's */
	bool is_semaphore;	/* it is a lock if those who post it also take it */
	bool is_join;		/* the wait is for a thread's end, on a word of its control block */
	bool is_named_by_class; /* read_name() gives only its noun, to which its site is added */
	/*
	 * A database's session may keep it between statements, and the lock records no owner. This
	 * is the query that tells. It is NULL for other kinds.
	 */
	const char *holder_query;
	uint32_t place_flags; /* more PLACE_ flags for its places */

	/*
	 * If the kernel side announces a lock with this hint, it is of this kind, whatever its
	 * stack.
	 */
	enum lock_hint hint;
	bool has_readers; /* with `hint`: a wait with WAIT_READ is a reader's */

	/*
	 * Each of the following functions may be NULL.
	 *
	 * Returns the address at which the lock begins, if that is not its word.
	 */
	uint64_t (*object)(struct word_use word);
	/* Its name, to be freed; NULL leaves it to be named by its variable or its place. */
	char *(*name)(const struct announced_lock *lock);
	/*
	 * Both return the owner: the first from the lock's own bytes, and the second by other
	 * means.
	 */
	struct owner (*owner)(const void *object);
	struct owner (*find_owner)(const struct announced_lock *lock,
				   const struct thread_snapshot *waiter);
	/*
	 * A library may put a thread to sleep on a dummy word. If so, this returns the kind of the
	 * real lock, and sets its address. Else it returns NULL.
	 */
	const struct lock_kind *(*unmask)(const struct thread_snapshot *waiter, uint64_t *address);
	/*
	 * For a lock that tasks wait for: whether its memory now keeps out a waiter with these
	 * flags.
	 */
	bool (*keeps_task_out)(struct remote *memory, uint64_t address, uint32_t flags);
};

/* How many of the program's own frames may lie between a rule's frame and the last that matched. */
enum reach {
	REACH_NEAR, /* one */
	REACH_FAR,  /* four, for a runtime whose frames may have no names */
	REACH_NEXT, /* none, and the frame that matches stays the program's */
	REACH_ANY,  /* any number, for a function that never calls the program back */
};

/*
 * A stack is read from its leaf, starting as kind_futex. Each frame that matches a rule refines the
 * kind: a condition variable's wait under ObjectMonitor::enter is a monitor's.
 */
struct frame_rule {
	const char *functions;		 /* or NULL for any, named or not */
	const char *modules;		 /* or NULL for any */
	const struct lock_kind *over[4]; /* the kinds that it refines */
	const struct lock_kind *kind;
	enum access access;
	enum reach reach;
};

/* What a wait is for. */
struct wait_class {
	const struct lock_kind *kind;
	enum access access;
	bool retaken; /* a mutex, on the way out of a condition variable's wait */
};

/* What is known of a wait. */
struct wait_scene {
	const struct frame *frames; /* of its user stack, leaf first */
	size_t depth;
	bool has_call;		    /* else only a sleep was seen, and the rest is unknown */
	uint32_t flags;		    /* WAIT_ flags */
	const char *variable;	    /* the symbol that its word lies in, or NULL */
	struct space *space;	    /* of the stack, or NULL */
	struct announced_lock lock; /* zeros, if only the place is known */
};

/* A frame is among these if its module matches, or its function does. Either may be NULL. */
struct frame_patterns {
	const char *modules;
	const char *functions;
};

struct vm_reader;

/*
 * Locks that a runtime keeps to itself. A thread whose name matches `threads` shows that the
 * runtime is in use, and the report then says `sentence`.
 */
struct hidden_locks {
	const char *threads;
	const char *sentence;
};

/* What a database says of the session that a thread serves. The caller frees the strings. */
struct database_session {
	char *state;
	char *remedy; /* the statement that ends it */
	bool is_idle; /* it waits for its client */
};

/* Any member may be left out. */
struct runtime {
	const struct lock_kind *const *kinds; /* up to a NULL */
	const struct frame_rule *rules;	      /* up to one with no kind; the first match counts */

	/* Frames that are never a "caller". */
	struct frame_patterns system;
	/* Frames that are a caller only in a stack that has none of the program's. */
	struct frame_patterns internal;
	/* Modules that export enough names for their nameless frames to count as internal. */
	const char *well_exported;

	/* Functions under which any sleep is for a lock. --offcpu has only the stack to go by. */
	const char *lock_sleeps;

	struct hidden_locks hidden;

	/* How to read its virtual machine: see vm.h. */
	const struct vm_reader *vm_reader;
	/* How to list its tasks: see task_list.h. */
	const struct task_reader *task_reader;
	/* These name the nameless frames of those modules, before the rules are tried. */
	const struct fingerprint *fingerprints;
	const char *stripped_modules;
	/*
	 * A thread's own function may be inlined into the library's that starts it. For such a
	 * frame, this returns a name for the former, to be freed. Else it returns NULL.
	 */
	char *(*name_thread_function)(const struct frame *frame);
	/* Corrects what the rules gave: once for a stack, and then for each kind of wait there. */
	void (*refine_stack)(struct wait_class *class, const struct frame *frames, size_t depth);
	void (*refine_wait)(struct wait_class *class, const struct wait_scene *scene);
	/* What programmers call the lock in this variable, or NULL. */
	const char *(*lock_name)(const char *variable);
	/*
	 * For a lock in the static data of `module`, which may be NULL: a name to be freed, such as
	 * "libc lock in rand", if it is the runtime's own. Else NULL.
	 */
	char *(*name_inner_lock)(const struct lock_kind *kind, const char *module,
				 const struct frame *frames, size_t depth);
	/*
	 * Returns a name, to be freed, or NULL. It is called as the lock is announced, while its
	 * memory lasts.
	 */
	char *(*read_name)(const struct announced_lock *lock);

	/*
	 * If the program has this runtime's tasks: a sentence, to be freed, on why they are unseen.
	 */
	char *(*explain_unprobed_tasks)(struct space *space, enum task_probes probes);

	/*
	 * For a program whose waits the kernel side reads from its memory: writes where to read
	 * them.
	 */
	void (*answer_program)(struct space *space, uint64_t program, struct answer_writer answers);
	/* Writes what the kernel side would have read, for a thread that is already asleep. */
	void (*answer_sleep)(struct space *space, const struct thread_snapshot *sleeper,
			     struct answer_writer answers);
	/*
	 * These two are for a thread that a wait has led to, and `process` is its process's name.
	 *
	 * If it waits for one of the runtime's locks, this fills in what the kernel side would have
	 * announced of that, and the sleeper's `address` and `wait_flags`.
	 */
	bool (*identify_sleep)(struct space *space, const char *process,
			       struct thread_snapshot *sleeper, struct lock_record *lock);
	bool (*describe_session)(const char *process, const struct thread_snapshot *thread,
				 struct database_session *session);
};

/* What other runtimes build their locks on. */
extern const struct lock_kind kind_futex; /* not recognised */
extern const struct lock_kind kind_park;  /* a thread's own word, with no sign of a lock */
extern const struct lock_kind kind_sleep; /* any other sleep, with no sign of a lock */
extern const struct lock_kind kind_yield; /* sched_yield, with no sign of a lock */
extern const struct lock_kind kind_yield_spin;
extern const struct lock_kind kind_mutex;
extern const struct lock_kind kind_rwlock;
extern const struct lock_kind kind_spinlock;
extern const struct lock_kind kind_condvar;
extern const struct lock_kind kind_queued_condvar; /* each waiter has a word of its own */
extern const struct lock_kind kind_semaphore;

/* Whether a wait under a condition variable's is for its mutex, though no frame says so. */
bool libc_retakes_mutex(const struct wait_scene *scene);

/* Whether the frame's function, short and bare, matches one of the patterns. */
bool frame_is_function(const struct frame *frame, const char *patterns);
/* Returns the first argument of the template that `opening`, as "tuple<", begins; or NULL. */
char *first_template_argument(const char *function, const char *opening);
/* Returns the name without the underscores and the GI_ that libc puts before it. */
const char *bare_name(const char *name);
