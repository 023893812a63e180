#include "bpf/waits/file_poll.h"

#include "bpf/core/blame.h"
#include "bpf/core/meter.h"

#define PENDING_BLAMES 1024
#define MOST_HELD_LOCKS 256
/* SQLite holds one or two locks on a file for each process that has it open. */
#define MOST_SEARCHED_LOCKS 128
/* One sleep's part of a search ends with the file in which it makes this many reads of memory. */
#define MOST_SEARCH_READS 640
/* This is no lock's address. */
#define NO_CONFLICT 1
/* A thread that runs for longer between a refusal and a sleep has found something else to do. */
#define REFUSAL_LASTS_NS 2000000

/* SQLite's file format fixes these. A writer takes RESERVED, and PENDING in order to commit. */
#define SQLITE_PENDING_BYTE 0x40000000
#define SQLITE_RESERVED_BYTE 0x40000001
#define SQLITE_SHARED_BYTE 0x40000002
/* With a write-ahead log, the locks are in the file DATABASE-shm. */
#define SQLITE_LOG_WRITER_BYTE 120
#define SQLITE_LOG_LOCKS 9

struct pending_blame {
	__u64 owner; /* owner_key(); 0 if the entry is free */
	__u64 queue; /* new for each hold, as those who polled for the last may still sleep */
	__u64 lock;
	__u64 byte;
	__u64 since_ns;
	__u32 pid; /* in the initial PID namespace */
	__u32 is_to_writer;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct pending_blame);
	__uint(max_entries, PENDING_BLAMES);
} pending_blames SEC(".maps");

GLOBAL __u64 file_poll_queue_behind(__u64 held, __u64 lock, __u64 byte, __u32 flags,
				    __u64 since_ns);
GLOBAL int file_poll_conflicts(__u64 held, __u64 request);
GLOBAL __u64 file_poll_find_conflict(__u64 request);
GLOBAL int file_poll_is_sqlite(__u64 lock, __u64 byte);
GLOBAL __u64 file_poll_writers_byte(__u64 held, __u64 files);
GLOBAL __u64 file_poll_find_writer(struct writer_search *search, __u64 file_place, __u64 files);
GLOBAL int file_poll_search_next(struct writer_search *search, __u64 places, __u64 files);
GLOBAL int file_poll_settle_one(struct work *work, __u32 index);
GLOBAL int file_poll_note_refusal(struct thread *thread, __u64 request);
GLOBAL int file_poll_note_unlock(__u64 request);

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

/* The queue in which waiting for `held` accrues; 0 for none. */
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

/* What accrues in the queue from here on is its pollers' own delay, even if none sleeps yet. */
static __always_inline void mark_released(__u64 queue, __u64 now_ns)
{
	__u32 slot = blame_enter(queue, now_ns);
	struct lock_state *state = blame_state(slot);

	if (state)
		state->released_ns = now_ns;
	blame_leave(slot, NO_SLOT, now_ns);
}

/* The head of the list of the inode's held locks. */
static __always_inline __u64 held_locks(struct inode___locks *inode, bool are_flocks)
{
	__u64 context = (__u64)BPF_CORE_READ(inode, i_flctx);

	if (!context)
		return 0;
	return context + (are_flocks ? bpf_core_field_offset(struct file_lock_context, flc_flock)
				     : bpf_core_field_offset(struct file_lock_context, flc_posix));
}

GLOBAL int file_poll_conflicts(__u64 held, __u64 request)
{
	return lock_first_byte(held) <= lock_last_byte(request) &&
	       lock_first_byte(request) <= lock_last_byte(held) &&
	       (LOCK_READ(held, type) == F_WRLCK || LOCK_READ(request, type) == F_WRLCK) &&
	       owner_key(held) != owner_key(request);
}

/* The lock in the request's way; NO_CONFLICT if that has gone meanwhile; 0 if unknown. */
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

GLOBAL int file_poll_is_sqlite(__u64 lock, __u64 byte)
{
	struct file___locks *file = (void *)LOCK_READ(lock, file);
	struct dentry___locks *entry = BPF_CORE_READ(file, f_path.dentry);
	char end[4] = { 0 };
	__u64 length;

	if (byte - SQLITE_LOG_WRITER_BYTE >= SQLITE_LOG_LOCKS)
		return byte - SQLITE_PENDING_BYTE <= SQLITE_SHARED_BYTE - SQLITE_PENDING_BYTE;
	length = BPF_CORE_READ(entry, d_name.hash_len) >> 32;
	if (length > sizeof(end))
		bpf_probe_read_kernel(end, sizeof(end),
				      BPF_CORE_READ(entry, d_name.name) + length - sizeof(end));
	return end[0] == '-' && end[1] == 's' && end[2] == 'h' && end[3] == 'm';
}

GLOBAL int file_poll_note_refusal(struct thread *thread, __u64 request)
{
	__u64 first = lock_first_byte(request);
	bool is_sqlite = file_poll_is_sqlite(request, first);
	bool is_read = LOCK_READ(request, type) == F_RDLCK;
	__u64 held = file_poll_find_conflict(request);
	struct refusal *refusal;

	if (!thread)
		return 0;
	refusal = &thread->refusal;
	refusal->at_ns = bpf_ktime_get_ns();
	refusal->sleeps = bpf_get_current_task_btf()->nvcsw;
	thread->refused_lock = file_lock_announce(LOCK_READ(request, file),
						  is_sqlite ? HINT_SQLITE : lock_hint(request));
	refusal->byte = held == NO_CONFLICT ? first : lock_contested_byte(request, held);
	refusal->flags = is_read ? WAIT_READ : 0;
	if (held == NO_CONFLICT) {
		refusal->queue = hash_mix(thread->refused_lock, refusal->at_ns) | 1;
		mark_released(refusal->queue, refusal->at_ns);
	} else {
		refusal->queue = file_poll_queue_behind(held, thread->refused_lock, refusal->byte,
							refusal->flags, refusal->at_ns);
	}
	/* SQLite tries its other write locks to see if it may tidy up, and mostly does not wait. */
	refusal->is_optional_trylock = is_sqlite && !is_read && first != SQLITE_RESERVED_BYTE &&
				       first != SQLITE_LOG_WRITER_BYTE;
	return 0;
}

static __always_inline void identify(struct resource *resource, __u64 lock, __u64 queue, __u64 byte,
				     __u32 flags)
{
	resource->lock = lock;
	resource->word = queue;
	resource->address = byte;
	resource->flags = flags | WAIT_OF(WAIT_KIND_FILE_POLL) | WAIT_TIMED;
}

GLOBAL int file_poll_identify_refused(struct thread *thread, struct resource *resource,
				      __u32 is_in_sqlite)
{
	const struct refusal *refusal;
	const struct off_period *last;
	__u64 ran_ns;

	if (!thread || !resource)
		return 0;
	refusal = &thread->refusal;
	last = &thread->periods[(thread->period_count - 1) % PERIODS];
	ran_ns = elapsed_ns(refusal->at_ns, thread->off.from_ns);
	if (last->from_ns > refusal->at_ns)
		ran_ns -= last->to_ns - last->from_ns;
	if (is_in_sqlite || (ran_ns < REFUSAL_LASTS_NS && !refusal->is_optional_trylock))
		identify(resource, thread->refused_lock, refusal->queue, refusal->byte,
			 refusal->flags);
	return 0;
}

/* The byte by which `held` makes this process an SQLite database's writer, or 0. */
GLOBAL __u64 file_poll_writers_byte(__u64 held, __u64 files)
{
	__u64 first, byte;

	if (LOCK_READ(held, owner) != files || LOCK_READ(held, type) != F_WRLCK)
		return 0;
	first = lock_first_byte(held);
	byte = first < SQLITE_PENDING_BYTE ? SQLITE_LOG_WRITER_BYTE : SQLITE_RESERVED_BYTE;
	return first <= byte && byte <= lock_last_byte(held) && file_poll_is_sqlite(held, first)
		       ? byte
		       : 0;
}

/* That lock, on the file that `file_place` in the table of descriptors points to; or 0. */
GLOBAL __u64 file_poll_find_writer(struct writer_search *search, __u64 file_place, __u64 files)
{
	struct file___locks *file = (void *)read_kernel_word(file_place);
	__u64 head = file ? held_locks(BPF_CORE_READ(file, f_inode), false) : 0, link = head;

	if (!search)
		return 0;
	search->reads += file ? 3 : 1;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; head && i < MOST_SEARCHED_LOCKS; i++) {
		link = link_next(link);
		search->reads += 5;
		if (!link || link == head)
			break;
		if (file_poll_writers_byte(link - LOCK_OFFSET(list), files))
			return link - LOCK_OFFSET(list);
	}
	return 0;
}

/* Looks at the next descriptor of the table at `places`. */
GLOBAL int file_poll_search_next(struct writer_search *search, __u64 places, __u64 files)
{
	__u64 held, inode;

	if (!search)
		return 0;
	held = file_poll_find_writer(search, places + search->next++ * sizeof(__u64), files);
	inode = held ? (__u64)lock_inode(held) : 0;
	if (inode && inode != search->found_inode) {
		search->found = search->found_inode ? 0 : search->next;
		search->found_inode = search->found_inode ?: inode;
	}
	return 0;
}

/*
 * The lock by which the process writes to its one database, or 0. A table of descriptors may be too
 * large for one sleep, as interrupts are off. Then the search goes on at the thread's next sleep,
 * and meanwhile the descriptor that the last whole search found is looked at again.
 */
static __always_inline __u64 find_sole_writer(struct writer_search *search, __u64 files)
{
	struct fdtable___locks *table = BPF_CORE_READ((struct files_struct___locks *)files, fdt);
	__u64 places = (__u64)BPF_CORE_READ(table, fd);
	__u32 count = BPF_CORE_READ(table, max_fds);

	search->reads = 0;
#pragma clang loop unroll(disable)
	for (__u32 i = 0;
	     i < MOST_SEARCH_READS && search->reads < MOST_SEARCH_READS && search->next < count;
	     i++)
		file_poll_search_next(search, places, files);
	if (search->next >= count)
		*search = (struct writer_search){ .answer = search->found };
	if (!search->answer || search->answer > count)
		return 0;
	return file_poll_find_writer(search, places + (search->answer - 1) * sizeof(__u64), files);
}

GLOBAL int file_poll_identify_own(struct thread *thread, struct resource *resource, __u64 files)
{
	__u64 held = thread ? find_sole_writer(&thread->writer_search, files) : 0;
	__u64 lock, byte, queue;

	if (!thread || !resource || !held)
		return 0;
	lock = file_lock_announce(LOCK_READ(held, file), HINT_SQLITE);
	byte = file_poll_writers_byte(held, files);
	/* Between PENDING and its commit, the writer itself waits, for readers that nothing shows.
	 */
	if (lock_first_byte(held) == SQLITE_PENDING_BYTE && lock_last_byte(held) == byte)
		queue = 0;
	else
		queue = file_poll_queue_behind(held, lock, byte, 0, thread->off.from_ns);
	identify(resource, lock, queue, byte, 0);
	return 0;
}

GLOBAL int file_poll_note_return(struct work *work, struct thread *thread)
{
	struct lock_state *state;
	const struct wait *wait;
	struct blame blame;
	__u64 queue;

	if (!work || !thread || !lock_is_queued(thread->queued.entry))
		return 0;
	wait = &thread->wait;
	blame = blame_take(wait->slot, work->now_ns);
	queue = config.has_file_events
			? file_poll_queue_behind(file_lock_holding_up(thread->queued.entry),
						 wait->lock, wait->address, wait->flags,
						 blame.since_ns)
			: 0;
	state = queue ? blame_state(blame_enter(queue, work->now_ns)) : NULL;
	/* As if a waiter had come just now, and left that much later. */
	if (state)
		__sync_fetch_and_add(&state->accrual,
				     ((work->now_ns + blame.ns) << WAITER_BITS) - 1);
	return 0;
}

/* Closes the pending. */
static __always_inline struct blame collect(const struct work *work, struct pending_blame *pending)
{
	struct blame blame = blame_take(blame_find(pending->queue), work->now_ns);

	mark_released(pending->queue, work->now_ns);
	blame.since_ns = pending->since_ns;
	pending->owner = 0;
	return blame;
}

GLOBAL int file_poll_note_unlock(__u64 request)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 owner = owner_key(request), lock;
	struct pending_blame *pending = pending_of(owner);
	struct holder holder = { 0 };
	struct thread *thread;
	struct blame blame;
	struct work *work;

	/* A write lock that becomes a read lock lets only readers in. */
	if (!pending || pending->owner != owner || !lock_covers(request, pending->byte) ||
	    (pending->is_to_writer && LOCK_READ(request, type) != F_UNLCK))
		return 0;
	work = work_begin();
	if (!work)
		return 0;
	lock = pending->lock;
	blame = collect(work, pending);
	if (blame.ns) {
		thread = thread_find(task);
		holder.thread = thread_id(task);
		if (thread)
			holder.stacks.user = stacks_user(work, WORTH_WAIT);
		blame_tally(work, lock, &holder, HOLD_RELEASE, blame);
		activity_add_hold(work, thread, blame.since_ns, blame.at_ns);
	}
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
	record = blame.ns ? ring_reserve(sizeof(*record)) : NULL;
	if (!record)
		return 0;
	holder.thread = hash_mix(RECORD_OUTSIDER, pending->pid) | 1;
	record->header = (struct record_header){ RECORD_OUTSIDER, pending->pid, holder.thread, 0 };
	ring_commit(record, sizeof(*record));
	blame_tally(work, pending->lock, &holder, HOLD_OWNER, blame);
	return tally_add(work);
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
	/* With another lock in its place, it has no need to wait. */
	if (thread && !error && type != F_UNLCK)
		thread->refused_lock = 0;
	if (!error && type != F_WRLCK && control.has_pending_blame)
		file_poll_note_unlock(request);
	return 0;
}

SEC("tp_btf/flock_lock_inode")
int on_flock(__u64 *context)
{
	METERED(on_request(context));
	return 0;
}

SEC("tp_btf/posix_lock_inode")
int on_posix_lock(__u64 *context)
{
	METERED(on_request(context));
	return 0;
}
