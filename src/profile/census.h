/*
 * The census: a few times a second, lockprof notes where each thread is, and the state of each
 * socket. A sighting stands for the time since the census before, so all these times are estimates.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum seen {
	/* Threads. */
	SEEN_RUNNING,
	SEEN_PREEMPTED,
	SEEN_SPINNING,	    /* in a loop that waits for memory to change */
	SEEN_SPINNING_LOCK, /* in such a loop, which then tries to take a lock */
	SEEN_RETRYING,	    /* in a loop that ends in a compare-and-swap of one variable */
	SEEN_POLLING_LOCK,  /* asleep between two tries of a lock */
	SEEN_LOCK,	    /* waiting for a lock that has rows of its own */
	SEEN_DISK,
	SEEN_FUTEX,
	SEEN_TIMER,
	SEEN_CHILD,
	SEEN_ACCEPT,
	SEEN_POLL,   /* for any of several descriptors */
	SEEN_EVENT,  /* for a signal, a terminal, a datagram or the like */
	SEEN_CLIENT, /* reading a connection that it has accepted */
	SEEN_REPLY,  /* reading one that it has made and sent last on, or making one */
	SEEN_INPUT,  /* reading a pipe, or any other connection */
	SEEN_FULL,   /* writing to a pipe or a socket */
	/* Sockets. Their rows have any thread of their process, and no stack. */
	SEEN_SERVING,	 /* one for each process that has a TCP listener, or a client */
	SEEN_ANSWERING,	 /* a request that was waiting at the census before has been taken up */
	SEEN_UNANSWERED, /* a client has sent last, and no thread waits for more from it */
	/*
	 * With TASK_READ, that one is a second row, for such a connection that a task is reading.
	 */
	SEEN_UNREAD,  /* the same, and its request has not even been read */
	SEEN_BACKLOG, /* a connection that has not been accepted */
	SEEN_UNCLEAR, /* a client that may or may not be waiting, as on a Unix socket */
	SEEN_AWAITED, /* a connection that the process has made, and sent last on */
	SEEN_STOPPED, /* a thread, by a signal or a debugger; only steps have this */
	SEEN_OTHER,
	SEEN_COUNT
};

extern const char *const seen_names[SEEN_COUNT];

static inline bool seen_is_socket(enum seen seen)
{
	return seen >= SEEN_SERVING && seen <= SEEN_AWAITED;
}

/* What a task does, as its runtime tells: see runtimes/task_list.h. */
enum task_wait {
	TASK_NONE,   /* The row is of a thread or a socket. */
	TASK_RUNS,   /* It is on a thread, which may be in a system call. */
	TASK_READY,  /* It could run, and waits for a thread or for its event loop. */
	TASK_LOCK,   /* It waits for a mutex, or for anything else that is surely contention. */
	TASK_PERMIT, /* for a semaphore, or a channel that serves as one */
	TASK_PUT,    /* for room in a queue or a channel, or for a receiver */
	TASK_TAKE,   /* for something from one queue or channel */
	TASK_SELECT, /* for any of several things, none of which is a put */
	TASK_CONDITION,
	TASK_EVENT,  /* for an event or a latch, or for ever */
	TASK_FUTURE, /* for a result that no known task is working out */
	TASK_JOIN,   /* for other tasks to finish */
	TASK_READ,   /* for a descriptor to have data, or a connection to accept */
	TASK_WRITE,  /* for one to have room, or to connect */
	TASK_SLEEP,
	TASK_OTHER,
	TASK_WAIT_COUNT
};

extern const char *const task_wait_names[TASK_WAIT_COUNT];

struct census_row {
	const struct thread *thread;
	const struct stack *stack; /* of user space */
	enum seen seen;
	/*
	 * The other end's, or a listener's; in a view of times, also a futex's variable; or NULL.
	 */
	const char *address;

	uint64_t time_ns;
	uint64_t longest_ns; /* the greatest age that such a sleep or request was seen to have */

	/* The rest is only for tasks. The first two are a part of the key. */
	enum task_wait task;
	uint32_t capacity; /* of the queue or channel, or 0 */
	uint64_t left;	   /* how many of these waits were over at the next look */
	uint64_t finished; /* those whose task had then ended too */
};
