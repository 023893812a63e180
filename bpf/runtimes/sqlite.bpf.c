/*
 * SQLite polls for its file locks (waits/file_poll.h), and the bytes that it locks give it away. It
 * refuses a second connection in one process by itself, with no system call. The lock of such a
 * sleep is taken to be that of the one database that the process is writing to.
 */
#include "bpf/waits/file_poll.h"

/* SQLite's file format fixes these. A writer takes RESERVED, and PENDING in order to commit. */
#define SQLITE_PENDING_BYTE 0x40000000
#define SQLITE_RESERVED_BYTE 0x40000001
#define SQLITE_SHARED_BYTE 0x40000002
/* With a write-ahead log, the locks are in the file DATABASE-shm. */
#define SQLITE_LOG_WRITER_BYTE 120
#define SQLITE_LOG_LOCKS 9

/* SQLite holds one or two locks on a file for each process that has it open. */
#define MOST_SEARCHED_LOCKS 128
/* One sleep's part of a search ends with the file in which it makes this many reads of memory. */
#define MOST_SEARCH_READS 640

GLOBAL int sqlite_has_lock(__u64 lock, __u64 byte)
{
	struct file *file = (void *)LOCK_READ(lock, file);
	struct dentry *entry = BPF_CORE_READ(file, f_path.dentry);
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

GLOBAL __u32 library_classify_refusal(struct refusal *refusal, __u64 request)
{
	__u64 first = lock_first_byte(request);

	if (!refusal || !sqlite_has_lock(request, first))
		return HINT_NONE;
	/* It tries its other write locks to see if it may tidy up, and mostly does not wait. */
	refusal->is_optional_trylock = !(refusal->flags & WAIT_READ) &&
				       first != SQLITE_RESERVED_BYTE &&
				       first != SQLITE_LOG_WRITER_BYTE;
	return HINT_SQLITE;
}

/* Returns the byte by which `held` makes this process an SQLite database's writer, or 0. */
GLOBAL __u64 sqlite_writers_byte(__u64 held, __u64 files)
{
	__u64 first, byte;

	if (LOCK_READ(held, owner) != files || LOCK_READ(held, type) != F_WRLCK)
		return 0;
	first = lock_first_byte(held);
	byte = first < SQLITE_PENDING_BYTE ? SQLITE_LOG_WRITER_BYTE : SQLITE_RESERVED_BYTE;
	return first <= byte && byte <= lock_last_byte(held) && sqlite_has_lock(held, first) ? byte
											     : 0;
}

/*
 * Returns the lock that makes this process a database's writer, or 0 if it has none on the file
 * that `file_place` in its table of descriptors points to.
 */
GLOBAL __u64 sqlite_find_writer(struct writer_search *search, __u64 file_place, __u64 files)
{
	struct file *file = (void *)read_kernel_word(file_place);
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
		if (sqlite_writers_byte(link - LOCK_OFFSET(list), files))
			return link - LOCK_OFFSET(list);
	}
	return 0;
}

/* Looks at the next descriptor of the table at `places`. */
GLOBAL int sqlite_search_next(struct writer_search *search, __u64 places, __u64 files)
{
	__u64 held, inode;

	if (!search)
		return 0;
	held = sqlite_find_writer(search, places + search->next++ * sizeof(__u64), files);
	inode = held ? (__u64)lock_inode(held) : 0;
	if (inode && inode != search->found_inode) {
		search->found = search->found_inode ? 0 : search->next;
		search->found_inode = search->found_inode ?: inode;
	}
	return 0;
}

/*
 * Returns the lock by which the process writes to its one database, or 0. A table of descriptors
 * may be too large for one sleep, as interrupts are off. Then the search goes on at the thread's
 * next sleep, and meanwhile the descriptor that the last whole search found is looked at again.
 */
static __always_inline __u64 find_sole_writer(struct writer_search *search, __u64 files)
{
	struct fdtable *table = BPF_CORE_READ((struct files_struct *)files, fdt);
	__u64 places = (__u64)BPF_CORE_READ(table, fd);
	__u32 count = BPF_CORE_READ(table, max_fds);

	search->reads = 0;
#pragma clang loop unroll(disable)
	for (__u32 i = 0;
	     i < MOST_SEARCH_READS && search->reads < MOST_SEARCH_READS && search->next < count;
	     i++)
		sqlite_search_next(search, places, files);
	if (search->next >= count)
		*search = (struct writer_search){ .answer = search->found };
	if (!search->answer || search->answer > count)
		return 0;
	return sqlite_find_writer(search, places + (search->answer - 1) * sizeof(__u64), files);
}

GLOBAL int library_identify_own(struct thread *thread, struct resource *resource, __u64 files)
{
	__u64 held = thread ? find_sole_writer(&thread->writer_search, files) : 0;
	__u64 lock, byte, queue;

	if (!thread || !resource || !held)
		return 0;
	lock = file_lock_announce(LOCK_READ(held, file), HINT_SQLITE);
	byte = sqlite_writers_byte(held, files);
	/*
	 * Between PENDING and its commit, the writer itself waits, for readers that nothing shows.
	 * So no owner is blamed.
	 */
	if (lock_first_byte(held) == SQLITE_PENDING_BYTE && lock_last_byte(held) == byte)
		queue = 0;
	else
		queue = file_poll_queue_behind(held, lock, byte, 0, thread->off.from_ns);
	file_poll_describe(resource, lock, queue, byte, 0);
	return 0;
}
