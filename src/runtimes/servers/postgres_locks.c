/*
 * A waiting backend's PGPROC leads to the LOCK that it wants. That has a list of PROCLOCKs, one for
 * each backend that holds or awaits it, which is walked to find one whose mode is in the way.
 */
#include "runtimes/servers/postgres_locks.h"

#include "target/peek.h"

/* A longer list is taken to have been read while it changed. */
#define MOST_PROCLOCKS 4096

/* The start of a LOCK. The masks have a bit for each mode. */
struct lock_head {
	struct postgres_lock_tag tag;
	uint32_t grant_mask;
	uint32_t wait_mask;
	uint64_t last_link; /* of its circular list of PROCLOCKs */
	uint64_t first_link;
};

/* The start of a PROCLOCK. */
struct proclock {
	struct postgres_proclock_tag tag;
	uint64_t group_leader; /* the workers of a parallel query do not block each other */
	uint32_t hold_mask;
	uint32_t release_mask;
	uint64_t previous_link;
	uint64_t next_link;
};

/* The start of a PGPROC. */
struct proc {
	uint64_t address;
	union {
		uint64_t words[POSTGRES_PROC_WORDS + 1];
		uint32_t halves[2 * (POSTGRES_PROC_WORDS + 1)];
	};
};

/* A backend's wait for a heavyweight lock. */
struct request {
	struct proc proc;
	size_t index; /* of waitLock in the PGPROC */
	struct proclock proclock;
	struct lock_head lock;
};

static uint64_t read_word(uint32_t tid, uint64_t address)
{
	uint64_t word = 0;

	if (address)
		peek_memory(tid, address, &word, sizeof(word));
	return word;
}

static bool read_proc(uint32_t tid, uint64_t address, struct proc *proc)
{
	proc->address = address;
	return address && peek_memory(tid, address, proc->words, sizeof(proc->words));
}

/*
 * waitLock and waitProcLock are the two words whose second points back at the first and the PGPROC.
 */
static bool read_request(uint32_t tid, uint64_t my_proc, struct request *request)
{
	const struct postgres_proclock_tag *tag = &request->proclock.tag;

	if (!read_proc(tid, read_word(tid, my_proc), &request->proc))
		return false;
	for (request->index = 0; request->index < POSTGRES_PROC_WORDS - 1; request->index++) {
		const uint64_t *pair = &request->proc.words[request->index];

		if (postgres_is_near(pair[0], request->proc.address) &&
		    postgres_is_near(pair[1], request->proc.address) &&
		    peek_memory(tid, pair[1], &request->proclock, sizeof(request->proclock)) &&
		    tag->lock == pair[0] && tag->proc == request->proc.address)
			return peek_memory(tid, tag->lock, &request->lock, sizeof(request->lock));
	}
	return false;
}

static struct postgres_wait wait_of(const struct request *request)
{
	return postgres_wait_for(&request->lock.tag,
				 request->proc.address + request->index * sizeof(uint64_t));
}

struct postgres_wait postgres_read_wait(uint32_t tid, uint64_t my_proc, uint64_t my_event)
{
	struct postgres_wait wait = { .event = (uint32_t)read_word(tid, read_word(tid, my_event)) };
	struct request request;

	if ((!my_event || (wait.event & POSTGRES_CLASS_MASK) == POSTGRES_CLASS_LOCK) &&
	    read_request(tid, my_proc, &request))
		return wait_of(&request);
	return wait;
}

/* The modes that conflict with any of these. They run from ACCESS SHARE, 1, to ACCESS EXCLUSIVE. */
static uint32_t conflicts_of(uint32_t modes)
{
	static const uint32_t conflicts[] = { 0,     0x100, 0x180, 0x1e0, 0x1f0,
					      0x1d8, 0x1f8, 0x1fc, 0x1fe };
	uint32_t mask = 0;

	for (size_t mode = 0; mode < G_N_ELEMENTS(conflicts); mode++)
		mask |= modes >> mode & 1 ? conflicts[mode] : 0;
	return mask;
}

/*
 * A PGPROC has its pid twice, once in its latch. So where the waiter's has the waiter's, the
 * holder's must have one other number twice. A prepared transaction's is 0.
 */
static uint32_t pid_in(const struct proc *holder, const struct proc *waiter, uint32_t waiter_pid)
{
	uint32_t pid = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(waiter->halves); i++) {
		if (waiter->halves[i] != waiter_pid || holder->halves[i] == waiter_pid)
			continue;
		if (holder->halves[i] == pid)
			return pid;
		pid = pid ? pid : holder->halves[i];
	}
	return 0;
}

/*
 * How well a holder explains the wait; 0 is not at all. One that blocks only another waiter will
 * do, since the request is then queued behind that one. One that waits itself may close a cycle.
 */
static int rank_holder(uint32_t tid, const struct request *request, const struct proclock *holder,
		       struct proc *proc)
{
	uint32_t mode = request->proc.words[request->index + 2];
	bool is_direct = mode < 32 && holder->hold_mask & conflicts_of(1U << mode);

	if (holder->group_leader == request->proclock.group_leader ||
	    !(is_direct || holder->hold_mask & conflicts_of(request->lock.wait_mask)) ||
	    !read_proc(tid, holder->tag.proc, proc))
		return 0;
	return 1 + 2 * is_direct + (proc->words[request->index] != 0);
}

uint32_t postgres_find_holder(const struct thread_snapshot *waiter, uint64_t my_proc)
{
	uint64_t lock, link;
	struct request request;
	struct proclock holder;
	int best_rank = 0;
	uint32_t pid = 0;

	/* By now it may be waiting for another. */
	if (!read_request(waiter->tid, my_proc, &request) ||
	    wait_of(&request).object != waiter->address)
		return 0;
	lock = request.proclock.tag.lock;
	link = request.lock.first_link;
	for (int i = 0; link != lock + offsetof(struct lock_head, last_link); i++) {
		struct proc proc;
		int rank;

		if (i == MOST_PROCLOCKS ||
		    !peek_memory(waiter->tid, link - offsetof(struct proclock, previous_link),
				 &holder, sizeof(holder)) ||
		    holder.tag.lock != lock)
			return 0;
		rank = rank_holder(waiter->tid, &request, &holder, &proc);
		if (rank > best_rank) {
			best_rank = rank;
			pid = pid_in(&proc, &request.proc, waiter->inner_tid);
		}
		link = holder.next_link;
	}
	return pid;
}
