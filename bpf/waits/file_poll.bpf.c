/*
 * Follows tries and unlocks of file locks, by the kernel's filelock tracepoints.
 *
 * A refused try looks for the lock in its way, and gives that lock's owner an entry of pending
 * blame with a queue. The poller's next sleep waits in that queue, and the owner's unlock takes
 * what has accrued there. The table is direct-mapped, so one owner may displace another.
 */
#include "bpf/waits/file_poll.h"

#include "bpf/core/meter.h"

#define PENDING_BLAMES 1024
#define MOST_HELD_LOCKS 256
/* This is no lock's address. */
#define NO_CONFLICT 1
/* A thread that runs for longer between a refusal and a sleep has found something else to do. */
#define REFUSAL_LASTS_NS 2000000

struct pending_blame {
	__u64 owner; /* owner_key(); 0 if the entry is free */
	__u64 queue; /* new for each hold, as those who polled for the last may still sleep */
	__u64 lock;
	__u64 byte;
	__u64 since_ns;
	__u32 pid; /* the owner's, in the initial PID namespace */
	__u32 is_to_writer;
};

ARRAY_MAP(pending_blames, struct pending_blame, PENDING_BLAMES);

/* A flock belongs to an open file, and is no obstacle to the other two types. */
static __always_inline __u64 owner_key(__u64 lock)
{
	__u64 owner =
		LOCK_READ(lock, flags) & FL_FLOCK ? ~LOCK_READ(lock, file) : LOCK_READ(lock, owner);

	return hash_mix(hash_mix(0, (__u64)lock_inode(lock)), owner) | 1;
}

static __always_inline struct pending_blame *pending_at(__u32 index)
{
	return bpf_map_lookup_elem(&pending_blames, &index);
}

static __always_inline struct pending_blame *pending_of(__u64 owner)
{
	return pending_at((owner >> 32) % PENDING_BLAMES);
}

/* An owner's first poller makes its entry, and later ones share that entry's queue. */
GLOBAL __u64 file_poll_queue_behind(__u64 held, __u64 lock, __u64 byte, __u32 flags, __u64 since_ns)
{
	__u64 owner = owner_key(held);
	struct pending_blame *pending = pending_of(owner);

	if (!held || !pending)
		return 0;
	if (pending->owner != owner) {
		*pending = (struct pending_blame){ .queue = hash_mix(owner, since_ns) | 1,
						   .lock = lock,
						   .byte = byte,
						   .since_ns = since_ns,
						   .pid = LOCK_READ(held, pid) };
		arch_store_release(&pending->owner, owner);
		control.has_pending_blame = true;
	}
	pending->is_to_writer |= !(flags & WAIT_READ);
	return pending->queue;
}

/*
 * Returns the blame for a hold's queue. What accrues there from here on is its pollers' own delay.
 * None of them may be asleep yet, so the queue is entered for a moment to make sure that it exists.
 */
static __always_inline struct blame release_pollers(__u64 queue, __u64 now_ns)
{
	__u32 slot = queue_enter(queue, now_ns);
	struct lock_state *state = queue_at(slot);
	struct blame blame = { .at_ns = now_ns };

	if (state)
		blame = wait_release(&state->released_ns, slot, 0, ALL_WAITERS, now_ns);
	queue_leave(slot, NO_SLOT, now_ns);
	return blame;
}

GLOBAL int file_poll_conflicts(__u64 held, __u64 request)
{
	return lock_first_byte(held) <= lock_last_byte(request) &&
	       lock_first_byte(request) <= lock_last_byte(held) &&
	       (LOCK_READ(held, type) == F_WRLCK || LOCK_READ(request, type) == F_WRLCK) &&
	       owner_key(held) != owner_key(request);
}

/* Returns the lock in the request's way, NO_CONFLICT if that has gone, or 0 if it is unknown. */
GLOBAL __u64 file_poll_find_conflict(__u64 request)
{
	__u64 head = held_locks(lock_inode(request), LOCK_READ(request, flags) & FL_FLOCK);
	__u64 link = head;

#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < MOST_HELD_LOCKS; i++) {
		link = link_next(link);
		if (!link || link == head)
			return link ? NO_CONFLICT : 0;
		if (file_poll_conflicts(link - LOCK_OFFSET(list), request))
			return link - LOCK_OFFSET(list);
	}
	return 0;
}

GLOBAL int file_poll_note_refusal(struct thread *thread, __u64 request)
{
	__u64 held = file_poll_find_conflict(request);
	struct refusal *refusal;

	if (!thread)
		return 0;
	refusal = &thread->refusal;
	*refusal = (struct refusal){
		.byte = held == NO_CONFLICT ? lock_first_byte(request)
					    : lock_contested_byte(request, held),
		.at_ns = bpf_ktime_get_ns(),
		.sleeps = bpf_get_current_task_btf()->nvcsw,
		.flags = LOCK_READ(request, type) == F_RDLCK ? WAIT_READ : 0,
	};
	thread->refused_lock = file_lock_announce(LOCK_READ(request, file),
						  library_classify_refusal(refusal, request)
							  ?: lock_hint(request));
	if (held == NO_CONFLICT) {
		refusal->queue = hash_mix(thread->refused_lock, refusal->at_ns) | 1;
		release_pollers(refusal->queue, refusal->at_ns);
	} else {
		refusal->queue = file_poll_queue_behind(held, thread->refused_lock, refusal->byte,
							refusal->flags, refusal->at_ns);
	}
	return 0;
}

GLOBAL int file_poll_identify_refused(struct thread *thread, struct resource *resource,
				      __u32 is_in_busy_handler)
{
	const struct refusal *refusal;
	const struct off_period *last;
	__u64 ran_ns;

	if (!thread || !resource)
		return 0;
	refusal = &thread->refusal;
	last = history_period(&thread->history, 1);
	ran_ns = elapsed_ns(refusal->at_ns, thread->off.from_ns);
	if (last->from_ns > refusal->at_ns)
		ran_ns -= last->to_ns - last->from_ns;
	if (is_in_busy_handler || (ran_ns < REFUSAL_LASTS_NS && !refusal->is_optional_trylock))
		file_poll_describe(resource, thread->refused_lock, refusal->queue, refusal->byte,
				   refusal->flags);
	return 0;
}

GLOBAL int file_poll_note_return(struct thread *thread, __u64 end_ns)
{
	struct blame blame = { .at_ns = end_ns };
	const struct wait *wait;
	__u64 queue;

	if (!thread || !lock_is_queued(thread->queued.entry))
		return 0;
	wait = &thread->wait;
	blame.slot = wait->slot;
	queue_take(&blame, 0, ALL_WAITERS);
	if (!config.has_file_events)
		return 0;
	queue = file_poll_queue_behind(file_lock_holding_up(thread->queued.entry), wait->lock,
				       wait->address, wait->flags, blame.since_ns);
	/* This adds the blame to that queue without changing its count of waiters. */
	if (queue)
		queue_leave(queue_enter(queue, end_ns), NO_SLOT, end_ns + blame.ns);
	return 0;
}

/* Frees the entry, and returns its blame. */
static __always_inline struct blame collect(const struct work *work, struct pending_blame *pending)
{
	struct blame blame = release_pollers(pending->queue, work->now_ns);

	blame.since_ns = pending->since_ns;
	pending->owner = 0;
	return blame;
}

GLOBAL int file_poll_note_unlock(__u64 request)
{
	__u64 owner = owner_key(request);
	struct pending_blame *pending = pending_of(owner);
	struct release release = { .evidence = HOLD_RELEASE };
	struct work *work;

	/* A write lock that becomes a read lock lets only readers in. */
	if (!pending || pending->owner != owner || !lock_covers(request, pending->byte) ||
	    (pending->is_to_writer && LOCK_READ(request, type) != F_UNLCK))
		return 0;
	work = work_begin();
	if (!work)
		return 0;
	release.blame_id = pending->lock;
	release.blame = collect(work, pending);
	holder_charge(work, thread_find(bpf_get_current_task_btf()), &release);
	work_end(work);
	return 0;
}

GLOBAL int file_poll_settle_one(struct work *work, __u32 index)
{
	struct pending_blame *pending = pending_at(index);
	struct thread_record *record;
	struct holder holder = { 0 };
	struct blame blame;

	if (!work || !pending || !pending->owner)
		return 0;
	blame = collect(work, pending);
	if (!blame.ns)
		return 0;
	holder.thread = hash_mix(RECORD_OUTSIDER, pending->pid) | 1;
	record = announce_begin(holder.thread, RECORD_OUTSIDER, holder.thread, sizeof(*record));
	if (record) {
		record->header.pid = pending->pid;
		announce_end(holder.thread, record, sizeof(*record));
	}
	wait_charge(work, pending->lock, &holder, HOLD_OWNER, blame);
	return tally_add(work, work->now_ns);
}

GLOBAL int file_poll_settle(struct work *work)
{
	if (config.pid_namespace != INITIAL_PID_NAMESPACE)
		return 0;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < PENDING_BLAMES; i++)
		file_poll_settle_one(work, i);
	return 0;
}

/* Both tracepoints come after the kernel has dropped its own locks. */
static __always_inline int on_request(__u64 *context)
{
	struct thread *thread = thread_find(bpf_get_current_task_btf());
	int error = (int)context[2];
	__u64 request, type;

	if (!thread && !control.has_pending_blame)
		return 0;
	request = address_of((const void *)context[1]);
	type = LOCK_READ(request, type);
	if (LOCK_READ(request, flags) & FL_ACCESS)
		return 0;
	if (thread && thread->counted && error == -EAGAIN)
		file_poll_note_refusal(thread, request);
	/* A thread that has got another lock instead has no need to wait for the refused one. */
	if (thread && !error && type != F_UNLCK)
		thread->refused_lock = 0;
	if (!error && type != F_WRLCK && control.has_pending_blame)
		file_poll_note_unlock(request);
	return 0;
}

HOOK("tp_btf/flock_lock_inode", on_flock, true, on_request(context))
HOOK("tp_btf/posix_lock_inode", on_posix_lock, true, on_request(context))
