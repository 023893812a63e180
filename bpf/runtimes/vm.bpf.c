#include "bpf/stacks/scripts.h"

#define MARKED_FRAMES 4

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct vm_set);
	__uint(max_entries, VM_SETS);
} vms SEC(".maps");

GLOBAL int vm_find(struct work *work, struct user_buffer *buffer);
GLOBAL int vm_begin_script(struct work *work, struct user_buffer *buffer, int is_brief);
GLOBAL int vm_step_script(struct work *work, struct user_buffer *buffer, __u32 most_frames);
GLOBAL int vm_read_awaited(struct work *work, struct user_buffer *buffer, __u64 word);

/* Sets work->vm and work->vm_state. False unless the current task is a virtual machine's. */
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

GLOBAL int vm_begin_script(struct work *work, struct user_buffer *buffer, int is_brief)
{
	struct reader reader = { work, buffer };

	if (!work || work->vm.kind != VM_CPYTHON)
		return false;
	work->script_cursor =
		cpython_begin(&work->vm.cpython, work->vm_state, read_user_word, &reader);
	work->script_cursor.is_brief = is_brief;
	work->scripted.script.depth = 0;
	return true;
}

GLOBAL int vm_step_script(struct work *work, struct user_buffer *buffer, __u32 most_frames)
{
	struct reader reader = { work, buffer };
	const struct script_frame *frame;
	struct script *script;

	if (!work)
		return false;
	script = &work->scripted.script;
	if (script->depth >= most_frames ||
	    !cpython_step(&work->vm.cpython, &work->script_cursor, script, read_user_word, &reader))
		return false;
	frame = &script->frames[(script->depth - 1) % SCRIPT_FRAMES];
	if (script->depth)
		work->hash = hash_mix(work->hash + frame->code,
				      (__u64)frame->check << 32 | frame->position);
	return true;
}

GLOBAL int vm_read_script(struct work *work, struct user_buffer *buffer, int is_brief)
{
	__u32 most_frames = is_brief ? MARKED_FRAMES : config.max_frames;

	if (!work || !vm_find(work, buffer) || !vm_begin_script(work, buffer, is_brief))
		return false;
		/* Some of the steps are over shims. */
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < SCRIPT_FRAMES + SCRIPT_FRAMES / 2; i++)
		if (!vm_step_script(work, buffer, most_frames))
			break;
	work->scripted.script.is_cut = work->script_cursor.frame != 0;
	return work->scripted.script.depth != 0;
}

GLOBAL __u64 vm_read_mark(struct work *work)
{
	struct user_buffer *buffer;

	if (!work)
		return 0;
	if (work->script_mark)
		return work->script_mark;
	buffer = user_buffer(work);
	work->hash = 0;
	if (buffer)
		vm_read_script(work, buffer, true);
	work->script_mark = work->hash | 1;
	return work->script_mark;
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
	__u32 pid;
	__u64 id;

	if (!work || !buffer || !vm_find(work, buffer) || !vm_read_awaited(work, buffer, word))
		return 0;
	id = awaited_id(image_of(bpf_get_current_task_btf()), &work->awaited);
	if (is_seen(id))
		return id;
	pid = task_pid(bpf_get_current_task());
	record = ring_reserve(sizeof(*record));
	if (!record)
		return 0;
	record->header = (struct record_header){ RECORD_LOCK, pid, id, work->now_ns };
	record->address = work->awaited.address;
	record->hint = work->awaited.hint;
	record->class = work->awaited.class;
	ring_commit(record, sizeof(*record));
	mark_seen(id);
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
