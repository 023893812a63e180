/*
 * Who waits for whom, as a tree of *steps*. A step is the threads of one program that wait in one
 * way, and the steps after it are those who must act for them. lockprof walks this tree a few times
 * a second, and each row stands for the time since the walk before.
 */
#pragma once

#include "profile/census.h"

/* How a row's thread is tied to the step before. */
enum link {
	LINK_START,   /* It is a target's, and there is no step before. */
	LINK_HOLDER,  /* The lock records it as its owner. */
	LINK_SUSPECT, /* The lock records no owner, but the thread is where one would be. */
	LINK_PEER,    /* It is the one thread that can act. */
	LINK_WORKER,  /* It is any thread of a process whose work is all in the way. */
	LINK_AMONG,   /* It is any thread of a process that may have other work too. */
	/* These have no steps after them. */
	LINK_CYCLE,   /* The thread is in an earlier step. */
	LINK_PROCESS, /* It is any thread of the process at the other end, once for each request. */
	/* Where a walk has had to stop, there is one of these. Only the first two have a thread. */
	LINK_TOO_LARGE,
	LINK_UNREADABLE,
	LINK_REMOTE,
	LINK_UNSEARCHED,
	LINK_TOO_FAR,
	LINK_NOT_FOUND,
	LINK_COUNT
};

extern const char *const link_names[LINK_COUNT];

/* A walk stops at this depth, and at so many steps and processes outside the targets. */
#define WALK_MOST_DEPTH 8
#define WALK_MOST_STEPS 128
#define WALK_MOST_PROCESSES 64
/* Of the connections that an event loop has pending, it takes so many, unless that is cheap. */
#define WALK_MOST_CONNECTIONS 256
/* It reads no more of one process's pipes and sockets, or of its threads. */
#define WALK_MOST_CHANNELS 16000
#define WALK_MOST_THREADS 4096

struct step_row {
	const struct thread *thread;
	const struct stack *stack;
	uint32_t step;	/* an id, which is the same in all slices of a trace */
	uint32_t after; /* that of the step before, or 0 */
	enum link link;
	bool is_timely;	  /* its wait began when the request came that it may be serving */
	enum seen seen;	  /* with LINK_PROCESS: SEEN_BACKLOG, or else SEEN_UNANSWERED */
	const char *what; /* the address or the lock that it waits for, or NULL */
	/* Both may be NULL. */
	const char *session; /* what a database says of it, such as "idle in transaction" */
	const char *remedy;  /* the statement that ends that session, or finds a lock's holder */

	uint64_t time_ns;
	uint64_t longest_ns; /* the greatest age of its wait, from before the trace too */
};
