/* Who holds the locks that threads are still waiting for, by the owner that each lock records. */
#pragma once

#include "resolve/rows/owners_seen.h"
#include "resolve/catalog/scan.h"

/*
 * A thread that sleeps on a lock at the time of a scan, and that lock's owner. It need not be hung.
 */
struct stuck {
	const struct thread_snapshot *waiter;
	struct object *object;
	uint64_t address;		     /* of a user lock, in the waiter's process */
	uint32_t owner_tid;		     /* in our PID namespace; 0 if that is unknown */
	uint32_t inner_owner_tid;	     /* in the waiter's, if the lock has it so; else 0 */
	const struct thread_snapshot *owner; /* NULL unless it is alive and followed */
	bool owner_exited;
	bool was_held_at_fork;	/* its owner is a thread of the parent, so it counts as exited */
	bool is_owner_process;	/* `owner_tid` is a process, and any of its threads may be meant */
	bool has_other_way_out; /* than by its owner's release */
};

/* Finds the real lock of the threads that a runtime has put to sleep on a dummy. Do this first. */
void owners_unmask(struct resolver *resolver, const struct scan *scan);
/*
 * Returns a struct stuck for each thread that sleeps on a lock, or joins a followed thread. They
 * point into the scan. The caller unrefs the array.
 */
GArray *owners_find(struct resolver *resolver, const struct scan *scan);
/* Charges each owner with the waiting that no release has taken. */
void owners_blame(struct resolver *resolver, struct long_waits *long_waits, const GArray *stuck,
		  uint64_t end_ns);
/* Notes the owners that the sampler's waiters are waiting for, and tells it what each sleep is. */
void owners_note_for_sampler(struct resolver *resolver, struct owners_seen *seen,
			     const struct scan *scan, const GArray *stuck);
/* Returns the waiter as a row of the resolver's profile. */
struct stuck_thread owners_describe(struct resolver *resolver, const struct stuck *stuck);
