/*
 * Finds the current task's virtual machine, and asks that machine's reader what it waits for. The
 * layout is looked up by the task's image, at most once for each event, and is then kept in the
 * work area.
 */
#include "bpf/runtimes/vm.h"

#include "bpf/waits/runtime.h"

ARRAY_MAP(vms, struct vm_set, VM_SETS);

GLOBAL int vm_find(struct work *work, struct user_buffer *buffer)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 salted_image = image_of(task) + control.salt;
	__u32 index = salted_image % VM_SETS;
	const struct vm_set *set = bpf_map_lookup_elem(&vms, &index);
	struct reader reader = { work, buffer };

	if (!work || !set)
		return false;
	user_begin_reading(work, OBJECT_REACH_BYTES);
	if (work->has_sought_vm)
		return work->vm_state != 0;
	work->has_sought_vm = true;
	work->vm.kind = VM_NONE;
	work->vm_state = 0;
#pragma clang loop unroll(full)
	for (__u32 way = 0; way < VM_WAYS; way++)
		if (set->ways[way].salted_image == salted_image)
			work->vm = set->ways[way].layout;
	if (!work->vm.kind)
		return false;
	work->vm_state =
		vm_thread_state(&work->vm, arch_thread_pointer(task), read_user_word, &reader);
	return work->vm_state != 0;
}

GLOBAL int vm_read_awaited(struct work *work, struct user_buffer *buffer, __u64 word)
{
	struct reader reader = { work, buffer };

	if (!work)
		return false;
	vm_awaited(&work->vm, work->vm_state, word, arch_user_sp(bpf_get_current_task_btf()),
		   &work->awaited, read_user_word, &reader);
	return work->awaited.address != 0;
}

GLOBAL __u64 vm_identify(struct work *work, __u64 word)
{
	struct user_buffer *buffer = work ? user_buffer(work) : NULL;
	struct lock_record *record;
	__u64 id;

	if (!work || !buffer || !vm_find(work, buffer) || !vm_read_awaited(work, buffer, word))
		return 0;
	id = awaited_id(image_of(bpf_get_current_task_btf()), &work->awaited);
	record = announce_begin_lock(id, work->awaited.hint, work->awaited.address);
	if (!record)
		return is_seen(id) ? id : 0;
	record->header.pid = task_pid(bpf_get_current_task());
	record->class = work->awaited.class;
	announce_end_lock(record);
	return id;
}

GLOBAL int vm_note_move(__u64 former_id, __u64 id)
{
	struct move_record *record = ring_reserve(sizeof(*record));

	if (!record)
		return 0;
	record->header = (struct record_header){ .kind = RECORD_MOVE, .id = id };
	record->former_id = former_id;
	ring_commit(record, sizeof(*record));
	return 0;
}
