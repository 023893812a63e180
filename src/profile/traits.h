/*
 * What sets some types of lock apart when their waits are judged. The analysis asks for a trait and
 * never for a type's name, so a new kind of wait needs only a row in traits.c.
 *
 * Traits follow from lock_info.type, which every recording holds, so old recordings have them too.
 */
#pragma once

#include "profile/profile.h"

struct lock_traits {
	/* Its waiters are goroutines, even where a row has the thread that one has parked in. */
	bool parks_goroutines;
	/* It is an event loop, which is no lock, and holds up the work that is ready for it. */
	bool is_loop;
	/*
	 * Waiting for it is waiting for a disk, which no change to a program's locking avoids. It
	 * is ranked, but counts as I/O in thread time, has no gain, and is left out of the verdict.
	 */
	bool is_io;
	/* Its waiters may spin before they sleep. The spinning is not seen, and passes for work. */
	bool spins_first;
	/* Its waiters may poll, which the scheduler sees as a sleep for no lock. */
	bool is_polled;
	/* Several threads hold it at once, and they need not be those that wait for it. */
	bool has_slots;
	/* It is taken and given back as a pool is, but has one holder. */
	bool is_home_made;
	/* Its waiters go on to wait for whatever pins it, so nothing says what a fix would gain. */
	bool lacks_gain;
	/* It stands for many locks, such as a database's rows, which cannot be told apart. */
	bool is_many;
	/* Its waiters are requests, which queue as an effect of whatever the threads wait for. */
	bool is_backlog;
	/* It stops the whole program, and not the function in which a thread happens to be. */
	bool is_pause;
	/* It is a pipe, a connection or a child in a deadlock, and has no waits of its own. */
	bool is_channel;
	/* These three are for the types that the judgement finds. Each may be NULL. */
	const char *noun;      /* where that is not the type itself */
	const char *step;      /* what to do about it */
	const char *hung_step; /* the same for a hang, where that differs */
	/* The diagnosis to give when nothing is known of what its holders did, or NULL. */
	const char *default_diagnosis;
};

/* Never returns NULL. A type without a row has none of the traits. */
const struct lock_traits *lock_traits(const struct lock_info *info);

/*
 * The rows of tasks have a thread with no tid, and one of these as its name. All of a process's
 * tasks share it.
 */
#define TASKS_GOROUTINE "[goroutine]"
#define TASKS_COROUTINE "[task]"
#define TASKS_VIRTUAL "[virtual thread]"
#define TASKS_REQUEST "[request]"
#define TASKS_CALLBACK "[callback]"

/* Returns what one of the tasks that it stands for is called, or NULL for a thread's own. */
const char *thread_task_noun(const struct thread *thread);
/*
 * Returns the same for a lock's waiters. Their threads do other work meanwhile, so their waiting is
 * not thread time.
 */
const char *lock_task_noun(const struct lock *lock);

/* What to call one of the lock's waiters on screen, such as "thread" or "goroutine". */
static inline const char *lock_waiter_noun(const struct lock *lock)
{
	return lock_task_noun(lock) ?: "thread";
}

static inline const char *deadlock_member_noun(const struct deadlock *deadlock)
{
	return thread_task_noun(g_array_index(deadlock->threads, struct stuck_thread, 0).thread)
		       ?: "thread";
}
