/*
 * What the names in a stack say of a sleep. A library's function tells what is being done, such as
 * a take from a queue, and only its callers tell whether a job waits for that. With
 * LOCKPROF_NO_NAMES=1 no name says anything, which tests use to show that none is needed to avoid a
 * wrong answer.
 */
#pragma once

#include "profile/profile.h"

enum act {
	ACT_UNKNOWN,
	ACT_TAKE,    /* from a queue, of work or of anything else */
	ACT_PUT,     /* on a full queue */
	ACT_BORROW,  /* from a pool */
	ACT_PERMIT,  /* from a semaphore, which may be a pool or a signal */
	ACT_FUTURE,  /* waits for a result */
	ACT_SIGNAL,  /* for an event or a latch */
	ACT_BARRIER, /* for its fellows */
	ACT_JOIN,
	ACT_SLEEP,
	ACT_INITIALISE, /* for another thread to initialise a class */
	ACT_COLLECT,	/* for a garbage collector */
};

enum setting {
	SETTING_UNKNOWN,
	SETTING_RUNTIME,  /* the stack has only a runtime's own functions */
	SETTING_DISPATCH, /* in a loop that takes jobs, and between two of them */
	SETTING_TASK,	  /* in an executor's task, which may be a job or a loop of its own */
	SETTING_JOB,	  /* in a request, or the like */
	SETTING_CALLBACK, /* in an event loop's callback */
};

struct clues {
	enum act act;
	enum setting setting;
	bool is_act_of_library;	 /* else it is guessed from the words in the program's names */
	bool is_in_worker;	 /* the caller's name is that of a loop that takes work */
	bool is_in_request;	 /* some caller's name is that of a job */
	bool is_named_lock;	 /* the innermost function's name is that of taking a lock */
	bool is_named_exclusive; /* and has no word that would fit a pool too */
	bool is_in_main;	 /* the caller is the program's main function */
	bool runs_tasks;	 /* this is the scheduler of tasks that lockprof does not see */
	uint32_t own_depth; /* its functions, but for a standard library's and wrappers of the wait
			     */
	/* These may be NULL. */
	const struct frame *caller;	 /* the innermost that is not a standard library's */
	const struct frame *application; /* the innermost that is no other library's either */
};

/* Remembers what each frame of one profile says. */
struct clue_reader;

struct clue_reader *clue_reader_create(void);
void clue_reader_destroy(struct clue_reader *reader);

/* `object` is the name of what is waited on, or NULL. */
struct clues clues_read(struct clue_reader *reader, const struct stack *stack, const char *object);

/* Whether it is a function of a language's runtime, or of its standard library. */
bool frame_is_standard(const struct frame *frame);

/* Returns the innermost frame that is no library's, or NULL. */
const struct frame *clues_find_application(const struct stack *stack);

/*
 * Returns a copy of the stack, in which the frames of libraries under the application's are
 * plumbing. The caller frees it, and `frames` too.
 */
struct stack *clues_show_application(const struct stack *stack, struct frame **frames);
