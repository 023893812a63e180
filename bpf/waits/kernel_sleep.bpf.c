/*
 * Searches a sleeper's kernel stack for a wait queue entry that points to the task. An entry with
 * the folios' wake function leads to its folio. Any other is followed to its queue's head, which
 * may lie in a journal.
 */
#include "bpf/waits/kernel_sleep.h"

#include <bpf/bpf_endian.h>

#include "bpf/waits/inode.h"

/* Twice KERNEL_WORDS covers the frames of the hook, the scheduler and the function that sleeps. */
#define SEARCHED_PIECES 2
#define SEARCHED_ENTRIES 512
#define JBD2_MAGIC 0xc03b3998
/* One of these bits is set in the `mapping` of a folio that is no file's. */
#define MAPPING_FLAGS 0x3

/* An entry that an earlier wait has left on the stack is linked to itself. */
static __always_inline bool is_queued(struct wait_queue_entry *entry)
{
	struct list_head *link = (void *)entry + bpf_core_field_offset(entry->entry);
	struct list_head *next = BPF_CORE_READ(link, next);

	return next != link && BPF_CORE_READ(next, prev) == link;
}

static __always_inline bool is_for_folio(struct wait_queue_entry *entry)
{
	return (__u64)BPF_CORE_READ(entry, func) == config.folio_waker;
}

/* A folio's waiter may be woken, which takes it out of the queue, before it has left its CPU. */
static __always_inline bool is_in_use(struct wait_queue_entry *entry, struct task_struct *task)
{
	return is_queued(entry) ||
	       (is_for_folio(entry) && BPF_CORE_READ(task, __state) == TASK_WAKING);
}

/* Returns the address of the task's wait queue entry, or 0 if it is not in this piece of stack. */
GLOBAL __u64 kernel_sleep_find_entry(struct work *work, __u64 task, __u64 from)
{
	if (!work ||
	    bpf_probe_read_kernel(work->kernel_words, sizeof(work->kernel_words), (void *)from))
		return 0;
	from -= bpf_core_field_offset(struct wait_queue_entry, private);
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < KERNEL_WORDS; i++) {
		__u64 entry = from + i * sizeof(__u64);

		if (work->kernel_words[i] == task && is_in_use((void *)entry, (void *)task))
			return entry;
	}
	return 0;
}

/*
 * Returns the head of an entry's queue, or 0 if none is found. The head is the first link that
 * lacks the entries' wake function. A new entry is next to it, on one side or the other.
 */
GLOBAL __u64 kernel_sleep_find_head(__u64 address)
{
	const __u64 link_offset = bpf_core_field_offset(struct wait_queue_entry, entry);
	struct wait_queue_entry *before = (void *)address, *after = before;
	void *function = BPF_CORE_READ(before, func);

#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < SEARCHED_ENTRIES / 2; i++) {
		before = (void *)BPF_CORE_READ(before, entry.prev) - link_offset;
		if (BPF_CORE_READ(before, func) != function)
			return (__u64)before + link_offset;
		after = (void *)BPF_CORE_READ(after, entry.next) - link_offset;
		if (BPF_CORE_READ(after, func) != function)
			return (__u64)after + link_offset;
	}
	return 0;
}

GLOBAL int kernel_sleep_announce(__u64 id, __u64 address, __u32 hint)
{
	struct lock_record *record = announce_begin_lock(id, hint, address);
	struct journal_s *journal = (void *)address;

	if (!record)
		return 0;
	if (hint == HINT_FOLIO)
		inode_read_name((void *)address, record->file_name);
	else if (hint == HINT_JOURNAL && bpf_core_type_exists(struct journal_s))
		bpf_core_read_str(record->file_name, sizeof(record->file_name),
				  &journal->j_devname);
	announce_end_lock(record);
	return 0;
}

/* All the folios of a file are one lock, and so are a process's other folios. */
static __always_inline enum lock_hint find_folio_lock(struct task_struct *task, struct folio *folio,
						      struct resource *resource)
{
	struct address_space *mapping = BPF_CORE_READ(folio, mapping);
	struct inode *inode;

	if (!mapping || (__u64)mapping & MAPPING_FLAGS) {
		resource->address = (__u64)BPF_CORE_READ(task, mm);
		resource->lock = hash_mix(HINT_OTHER_FOLIO, resource->address) | 1;
		return HINT_OTHER_FOLIO;
	}
	inode = BPF_CORE_READ(mapping, host);
	resource->address = (__u64)inode;
	/* Another file may get the inode's memory, and its number too. */
	resource->lock = hash_mix(hash_mix(BPF_CORE_READ(inode, i_ino), (__u64)inode),
				  BPF_CORE_READ(inode, i_generation)) |
			 1;
	return HINT_FOLIO;
}

#define FOLIO_FLAG(bit) (1ULL << bpf_core_enum_value(enum pageflags, bit))

/* A read from disk keeps a folio locked until it is up to date, and writeback has another bit. */
static __always_inline enum lock_hint identify_folio(struct task_struct *task, __u64 entry,
						     struct resource *resource)
{
	struct wait_page_queue *waiter =
		(void *)entry - bpf_core_field_offset(struct wait_page_queue, wait);
	struct folio *folio = BPF_CORE_READ(waiter, folio);
	enum lock_hint hint;
	__u64 flags = 0;

	/* The type of a folio's flags has changed, but they have always come first. */
	bpf_probe_read_kernel(&flags, sizeof(flags), folio);
	if (BPF_CORE_READ(waiter, bit_nr) != (int)bpf_core_enum_value(enum pageflags, PG_locked) ||
	    !(flags & FOLIO_FLAG(PG_uptodate)))
		return HINT_NONE;
	hint = find_folio_lock(task, folio, resource);
	/*
	 * A folio that is clean, and unlocked already, may just have been read from disk. So it
	 * counts only if its lock has been announced before.
	 */
	if (!(flags & (FOLIO_FLAG(PG_locked) | FOLIO_FLAG(PG_dirty))) && !is_seen(resource->lock)) {
		resource->lock = resource->address = 0;
		return HINT_NONE;
	}
	resource->flags = WAIT_OF(WAIT_KIND_FOLIO);
	resource->word = hash_mix(WAIT_KIND_FOLIO, (__u64)folio) | 1;
	return hint;
}

/*
 * Returns the journal that has this queue at this offset, or 0 if that memory is no journal. A
 * journal is known by the magic number at the start of its superblock.
 */
static __always_inline __u64 journal_around(__u64 queue, __u64 offset)
{
	struct journal_s *journal = (void *)(queue - offset);
	__u32 magic = 0;

	bpf_probe_read_kernel(&magic, sizeof(magic), BPF_CORE_READ(journal, j_superblock));
	return magic == bpf_htonl(JBD2_MAGIC) ? (__u64)journal : 0;
}

#define JOURNAL_WITH(queue, member)                                                                \
	journal_around(queue, bpf_core_field_offset(struct journal_s, member))

/*
 * A journal's other two queues are where the commit thread waits: for work, and for open handles.
 */
static __always_inline enum lock_hint identify_journal(__u64 entry, struct resource *resource)
{
	__u64 head = kernel_sleep_find_head(entry);
	__u64 queue = head - bpf_core_field_offset(struct wait_queue_head, head);
	__u64 journal;

	if (!head)
		return HINT_NONE;
	journal = JOURNAL_WITH(queue, j_wait_done_commit)
			  ?: JOURNAL_WITH(queue, j_wait_transaction_locked)
			  ?: JOURNAL_WITH(queue, j_wait_reserved)
			  ?: JOURNAL_WITH(queue, j_fc_wait);
	if (!journal)
		return HINT_NONE;
	resource->flags = WAIT_OF(WAIT_KIND_JOURNAL);
	resource->word = hash_mix(WAIT_KIND_JOURNAL, queue) | 1;
	resource->address = journal;
	resource->lock =
		hash_mix((__u64)BPF_CORE_READ((struct journal_s *)journal, j_dev), journal) | 1;
	return HINT_JOURNAL;
}

GLOBAL int kernel_sleep_identify(struct work *work, __u64 task, __u64 sp, struct resource *resource)
{
	enum lock_hint hint = HINT_NONE;
	__u64 entry = 0;

	if (!work || !resource)
		return 0;
	for (__u32 i = 0; i < SEARCHED_PIECES && !entry; i++)
		entry = kernel_sleep_find_entry(work, task, sp + i * sizeof(work->kernel_words));
	if (!entry)
		return 0;
	if (is_for_folio((void *)entry)) {
		if (bpf_core_field_exists(struct wait_page_queue, folio))
			hint = identify_folio((void *)task, entry, resource);
	} else if (bpf_core_type_exists(struct journal_s)) {
		hint = identify_journal(entry, resource);
	}
	if (hint)
		kernel_sleep_announce(resource->lock, resource->address, hint);
	return 0;
}
