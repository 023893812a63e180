/*
 * Describes a wait for a file lock from the kernel's own request. A file is announced with its
 * path, which is gathered by a bounded walk up its dentries and mounts.
 */
#include "bpf/waits/file_lock.h"

/* Each waiter for one range queues behind the one before it. */
#define MOST_BLOCKERS 512
#define MOST_PATH_STEPS 48
#define NAME_BYTES 256

/* A walk from a file up to the root. */
struct path_walk {
	__u64 entry;
	__u64 mount;
	__u64 used_bytes;
};

GLOBAL __u64 file_lock_next_blocker(__u64 request)
{
	return lock_blocker(request);
}

static __always_inline bool is_held(__u64 lock)
{
	__u64 link = lock + LOCK_OFFSET(list);

	return link_next(link) != link;
}

GLOBAL __u64 file_lock_holding_up(__u64 request)
{
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < MOST_BLOCKERS; i++) {
		__u64 blocker = file_lock_next_blocker(request);

		if (!blocker)
			return is_held(request) ? request : 0;
		request = blocker;
	}
	return 0;
}

/* Adds a name, or leaves a mount. Returns false once the walk is over. */
GLOBAL int file_lock_step_up(struct file_record *record, struct path_walk *walk)
{
	struct dentry *entry, *parent;
	struct mount *mount;
	__u64 used_bytes;
	long size_bytes;

	if (!record || !walk)
		return false;
	entry = (void *)walk->entry;
	mount = (void *)walk->mount;
	if (entry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		walk->entry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
		walk->mount = (__u64)BPF_CORE_READ(mount, mnt_parent);
		record->is_whole = walk->mount == (__u64)mount;
		return !record->is_whole;
	}
	parent = BPF_CORE_READ(entry, d_parent);
	used_bytes = walk->used_bytes;
	if (used_bytes >= sizeof(record->names) - NAME_BYTES)
		return false;
	size_bytes = bpf_probe_read_kernel_str(record->names + used_bytes, NAME_BYTES,
					       BPF_CORE_READ(entry, d_name.name));
	walk->used_bytes += size_bytes;
	walk->entry = (__u64)parent;
	return size_bytes > 0 && parent != entry;
}

GLOBAL __u64 file_lock_announce(__u64 address, __u32 hint)
{
	struct file *file = (void *)address;
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	__u64 number = BPF_CORE_READ(inode, i_ino), device = BPF_CORE_READ(inode, i_sb, s_dev);
	/* A deleted file's number is soon another's. */
	__u64 id = hash_mix(hash_mix(hash_mix(0, device << 8 | hint), number),
			    BPF_CORE_READ(inode, i_generation)) |
		   1;
	struct file_record *record = announce_begin(id, RECORD_FILE, id, sizeof(*record));
	struct path_walk walk = { 0 };

	if (!record)
		return id;
	record->lock.address = number;
	record->lock.value = device;
	record->lock.hint = hint;
	walk.entry = (__u64)BPF_CORE_READ(file, f_path.dentry);
	walk.mount =
		(__u64)BPF_CORE_READ(file, f_path.mnt) - bpf_core_field_offset(struct mount, mnt);
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < MOST_PATH_STEPS; i++)
		if (!file_lock_step_up(record, &walk))
			break;
	announce_end(id, record, sizeof(*record));
	return id;
}

GLOBAL int file_lock_describe(struct thread *thread, struct resource *resource, __u64 request)
{
	__u64 blocker = lock_blocker(request);

	if (!thread || !resource)
		return 0;
	resource->lock = file_lock_announce(LOCK_READ(request, file), lock_hint(request));
	resource->word = hash_mix(hash_mix(resource->lock, lock_first_byte(request)),
				  lock_last_byte(request)) |
			 1;
	resource->address = lock_contested_byte(request, file_lock_holding_up(request));
	resource->flags = WAIT_OF(WAIT_KIND_FILE_LOCK) |
			  (LOCK_READ(request, type) == F_RDLCK ? WAIT_READ : 0);
	thread->refused_lock = 0;
	thread->queued.entry = request;
	thread->queued.behind = is_held(blocker) ? 0 : blocker;
	return 0;
}
