/*
 * The user stack unwinder. It knows only the rules that user space has installed. At the first
 * frame without one it sends a copy of the stack; user space finishes the job, and installs the
 * rules of all the frames that it met.
 */
#include "bpf/stacks/stacks.h"

ARRAY_MAP(rules, struct rule_set, RULE_SETS);

#define STEP_MISS (STEP_CUT + 1)
#define STACK_HEAD_BYTES __builtin_offsetof(struct stack_record, frames)

/*
 * These are fills of the ring, in 64ths. Up to the first, a miss has its own copy. Up to the
 * second, misses with one leaf and depth share one, which is a sample of their callers, and so not
 * for --exact.
 */
#define OWN_COPY_FILL 16
#define SHARED_COPY_FILL 48

/* Samples land on ever new code, so each CPU sends only so many copies for them. */
#define SAMPLE_COPY_NS 40000000ULL
#define SAMPLE_COPY_BURST 100

static __always_inline __u64 recall(__u64 key)
{
	__u32 index = key % RULE_SETS;
	const volatile struct rule_set *set = bpf_map_lookup_elem(&rules, &index);

	for (__u32 way = 0; set && way < RULE_WAYS; way++) {
		__u64 bits = set->ways[way].rule;

		if ((set->ways[way].tag ^ bits) == key)
			return bits;
	}
	return 0;
}

GLOBAL __u64 answer_lookup(__u64 key)
{
	return recall(key);
}

static __always_inline struct rule find_rule(__u64 key)
{
	union {
		__u64 bits;
		struct rule rule;
	} found = { recall(key) };

	return found.rule;
}

GLOBAL int stacks_is_spinning(__u64 salted_image, __u64 frame)
{
	return find_rule(rule_key(salted_image, frame)).flags & RULE_FLAG_SPIN;
}

/* Returns the check of the guard of the cursor's frame, or 0 if other code lies there now. */
GLOBAL __u32 stacks_check_guard(struct work *work, struct user_buffer *buffer)
{
	union {
		__u64 bits;
		struct guard guard;
	} found;
	__u64 address;
	__u32 number;

	if (!work || !buffer)
		return 0;
	found.bits = answer_lookup(guard_key(rule_key(work->salted_image, work->cursor.frame)));
	address = work->cursor.frame & ~FRAME_EXACT;
	number = user_read_single(buffer, address - found.guard.distance);
	return guard_check(number, user_read_single(buffer, address + 1)) == found.guard.check
		       ? found.guard.check
		       : 0;
}

GLOBAL int stacks_step(struct work *work, struct user_buffer *buffer)
{
	struct reader reader = { work, buffer };
	__u32 depth, check = 0;
	__u64 label = 0;
	struct rule rule;

	if (!work)
		return STEP_CUT;
	depth = work->stack.depth;
	if (depth >= config.max_frames)
		return STEP_CUT;
	rule = find_rule(rule_key(work->salted_image, work->cursor.frame));
	if (rule.flags & RULE_FLAG_GUARDED)
		check = stacks_check_guard(work, buffer);
	if ((rule.kind == RULE_NONE || rule.flags & RULE_FLAG_V8) && vm_is_v8(work) &&
	    v8_has_pushed_function(&work->cursor))
		label = vm_label_frame(work, buffer, work->cursor.fp);
	/* V8 makes ever new code, so a function's frame is not kept waiting for a rule. */
	if (label)
		rule = RULE_OF_V8;
	if (rule.kind == RULE_NONE || (rule.flags & RULE_FLAG_GUARDED && !check))
		return STEP_MISS;
	if (!depth)
		work->leaf_flags = rule.flags;
	if (rule.kind != RULE_REDIRECT) {
		if (!label)
			label = rule_label(rule, &work->cursor, check, read_user_word, &reader);
		barrier_var(depth);
		work->stack.frames[depth % ABI_MAX_FRAMES] = label;
		work->scripted.script.native_sps[depth % ABI_MAX_FRAMES] = work->cursor.sp;
		work->stack.depth = depth + 1;
		work->hash = hash_mix(work->hash, label);
	}
	/* A method's address may be used again, once its class has been unloaded. */
	if (rule.kind == RULE_INTERPRETED)
		work->hash += user_read_word(work, buffer, work->cursor.fp + ARCH_HOTSPOT_CLASS);
	return rule_apply(rule, &work->cursor, read_user_word, &reader);
}

static __always_inline void set_header(struct work *work, enum record_kind kind, __u64 id)
{
	work->stack.header = (struct record_header){ kind, task_pid(bpf_get_current_task()), id,
						     bpf_ktime_get_ns() };
}

/* This must come after the stack's header is set, and before the stack is sent. */
static __always_inline bool send_script(struct work *work)
{
	if (!work->stack.has_script)
		return true;
	work->scripted.header = work->stack.header;
	work->scripted.header.kind = RECORD_SCRIPT;
	return ring_send(&work->scripted, sizeof(work->scripted));
}

/* A chunk that cannot be read becomes zeros. */
static __always_inline bool send_copy(struct work *work, struct user_buffer *buffer, __u64 address,
				      const __u32 size_bytes)
{
	struct copy_record *record = ring_reserve(sizeof(*record) + size_bytes);

	if (!record)
		return false;
	bpf_probe_read_kernel(&record->known, sizeof(record->known), &work->stack);
	record->salted_image = work->salted_image;
	record->cursor = work->cursor;
	record->address = address;
#pragma clang loop unroll(disable)
	for (__u64 at = 0; at < size_bytes; at += BUFFER_BYTES)
		if (!bpf_probe_read_user(buffer, BUFFER_BYTES, (const void *)(address + at)))
			bpf_probe_read_kernel((char *)(record + 1) + at, BUFFER_BYTES, buffer);
	ring_commit(record, sizeof(*record) + size_bytes);
	return true;
}

GLOBAL int stacks_send_copy(struct work *work, struct user_buffer *buffer, __u64 id, __u64 end)
{
	__u64 address;

	if (!work || !buffer)
		return false;
	set_header(work, RECORD_COPY, id);
	if (!send_script(work))
		return false;
	address = (work->cursor.sp - ARCH_RED_ZONE_BYTES) / BUFFER_BYTES * BUFFER_BYTES;
	/* The verifier wants a constant size. */
	if (end - address <= COPY_MAX_BYTES / 8)
		return send_copy(work, buffer, address, COPY_MAX_BYTES / 8);
	if (end - address <= COPY_MAX_BYTES / 4)
		return send_copy(work, buffer, address, COPY_MAX_BYTES / 4);
	return send_copy(work, buffer, address, COPY_MAX_BYTES);
}

static __always_inline bool may_copy_sample(struct work *work)
{
	return config.oncpu || rate_limit(&work->sample_credit_at_ns, work->now_ns, SAMPLE_COPY_NS,
					  SAMPLE_COPY_BURST);
}

/* Returns the id under which user space will know the stack, or 0. */
static __always_inline __u64 ask_for_help(struct work *work, struct user_buffer *buffer,
					  struct task_struct *task, enum worth worth)
{
	__u64 id = hash_mix(hash_mix(work->hash, work->cursor.frame), work->cursor.sp) | 1;
	__u64 fill = ring_fill() + control.backlog_fill;

	if (fill < OWN_COPY_FILL || config.exact || worth == WORTH_OWN) {
		id = hash_mix(id, bpf_ktime_get_ns()) | 1;
	} else if (is_seen(id)) {
		work->is_stack_borrowed = true;
		return id;
	}
	if (fill >= SHARED_COPY_FILL ||
	    !stacks_send_copy(work, buffer, id, user_stack_end(task, work->cursor.sp)))
		return 0;
	mark_seen(id);
	return id;
}

static __always_inline __u64 announce_stack(struct work *work, enum record_kind kind, __u64 id)
{
	__u64 size_bytes = STACK_HEAD_BYTES + (__u64)work->stack.depth * sizeof(__u64);
	bool is_sent;

	if (is_seen(id))
		return id;
	set_header(work, kind, id);
	is_sent = kind == RECORD_KERNEL_STACK || send_script(work);
	barrier_var(size_bytes);
	if (!is_sent || size_bytes > sizeof(work->stack) ||
	    !announce_copy(id, &work->stack, size_bytes)) {
		work->head.lost.stacks++;
		return 0;
	}
	return id;
}

GLOBAL __u64 stacks_user(struct work *work, enum worth worth)
{
	struct task_struct *task = bpf_get_current_task_btf();
	int step = STEP_CUT;
	struct user_buffer *buffer;
	__u64 id;

	if (!work)
		return 0;
	work->leaf_flags = work->is_stack_borrowed = 0;
	buffer = user_buffer(work);
	if (!buffer || !has_user_stack(task))
		return 0;
	work->hash = work->salted_image = image_of(task) + control.salt;
	work->stack.has_script = control.has_vms && vm_read_script(work, buffer, false);
	work->cursor = arch_user_cursor(task);
	work->leaf_flags = LEAF_UNKNOWN;
	user_begin_reading(work, STACK_REACH_BYTES);
	work->stack.depth = 0;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i <= ABI_MAX_FRAMES && i <= config.max_frames; i++) {
		step = stacks_step(work, buffer);
		if (step != STEP_NEXT)
			break;
	}
	if (step == STEP_MISS) {
		if (worth == WORTH_SAMPLE && !may_copy_sample(work))
			return 0;
		if (vm_is_v8(work))
			work->stack.has_script = vm_note_labels(work, buffer);
		id = ask_for_help(work, buffer, task, worth);
		if (id)
			return id;
		work->head.lost.stacks++;
		if (!work->stack.depth)
			return 0;
	}
	work->stack.whole = step == STEP_END;
	return announce_stack(work, RECORD_USER_STACK, hash_mix(work->hash, work->stack.whole) | 1);
}

GLOBAL __u64 stacks_announce_kernel(struct work *work, long size_bytes, int is_nap)
{
	__u64 hash = (__u8)is_nap;

	if (!work || size_bytes <= 0)
		return 0;
	work->stack.depth = (__u64)size_bytes / sizeof(__u64);
	work->stack.has_script = false;
	work->stack.is_nap = is_nap;
	work->stack.whole = (__u64)size_bytes < KERNEL_STACK_BYTES;
	/* The helpers zero the rest of the buffer. */
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < ABI_MAX_KERNEL_FRAMES && work->stack.frames[i]; i++)
		hash = hash_mix(hash, work->stack.frames[i]);
	return announce_stack(work, RECORD_KERNEL_STACK, hash | 1);
}

GLOBAL __u64 stacks_user_for(struct work *work, __u64 place, __u64 time_ns)
{
	return work ? stacks_for(NULL, false, true, work, place, time_ns).user : 0;
}
