/*
 * When a virtual thread is unmounted, its frames are copied to StackChunk objects in the heap. They
 * keep their layout, but an interpreted frame's pointers into the stack become counts of words: see
 * HotSpot's StackChunkFrameStream. When it is mounted, only its innermost frames are copied back.
 * The last of those returns to a stub, the return barrier, which would fetch more.
 *
 * A walk gives the same labels as the kernel side gives for a platform thread, and they are named
 * in the same way.
 */
#include "runtimes/hotspot/hotspot_chunks.h"

#include "base/patterns.h"
#include "runtimes/hotspot/hotspot_code.h"
#include "runtimes/hotspot/hotspot_vm.h"
#include "symbols/arch.h"

#define WORD ((int64_t)ARCH_WORD_BYTES)
#define MOST_FRAMES 256
#define MOST_CHUNKS 64
#define MOST_CODES 65536
#define MOST_FAST_LOCKS 8
#define MARKED_WORDS 256
#define CHUNK_HAS_BITMAP 0x10
#define CHUNK_IS_PREEMPTED 0x40
/* A frame's return address and its caller's fp lie just below the caller's sp. */
#define LINK_BYTES (2 * WORD)
#define INTERPRETED_LOCALS (ARCH_HOTSPOT_BYTECODE + WORD)

enum code_role {
	CODE_ORDINARY,
	CODE_ENTRY,   /* It is the carrier's last frame, which has called the virtual thread. */
	CODE_BARRIER, /* The frames go on in the chunks. */
};

/* What is known of one return address. */
struct code {
	struct rule rule;
	struct guard guard;
	enum code_role role;
	uint32_t checked_round;
};

struct chunk_walker chunk_walker_create(struct java_heap *heap)
{
	return (struct chunk_walker){ .heap = heap,
				      .codes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
				      .labels = java_new_list() };
}

void chunk_walker_clear(struct chunk_walker *walker)
{
	g_hash_table_unref(walker->codes);
	g_array_unref(walker->labels);
}

static struct remote *memory_of(const struct chunk_walker *walker)
{
	return walker->heap->jvm->vm.memory;
}

/* The JVM keeps the names, so they are read from its lasting memory. */
static void name_label(struct chunk_walker *walker, uint64_t label, GPtrArray *frames)
{
	struct vm *vm = &walker->heap->jvm->vm;
	struct remote *memory = vm->memory;

	vm->memory = walker->heap->lasting_memory;
	hotspot_name_code(vm, &(struct code_address){ .address = label }, NULL, frames);
	vm->memory = memory;
}

static enum code_role role_of(struct chunk_walker *walker, uint64_t label)
{
	g_autoptr(GPtrArray) frames = g_ptr_array_new();
	const char *function;

	name_label(walker, label, frames);
	function = frames->len ? ((const struct frame *)frames->pdata[0])->function : NULL;
	if (patterns_match("jdk.internal.vm.Continuation.enterSpecial", function))
		return CODE_ENTRY;
	return patterns_match("StubRoutines*ontinuation*", function) ? CODE_BARRIER : CODE_ORDINARY;
}

static bool read_code(struct chunk_walker *walker, uint64_t frame, struct code *code)
{
	struct vm *vm = &walker->heap->jvm->vm;
	struct remote *memory = vm->memory;
	bool is_known;

	vm->memory = walker->heap->lasting_memory;
	is_known = hotspot_explain_code(vm, frame, &code->rule, &code->guard);
	vm->memory = memory;
	if (!is_known || code->rule.kind == RULE_NONE)
		return false;
	code->role = role_of(walker, code->rule.flags & RULE_FLAG_GUARDED
					     ? versioned_label(frame, code->guard.check)
					     : frame);
	return !remote_is_spent(walker->heap->lasting_memory);
}

/* A compiled method may be freed, and another put in its place. */
static bool is_current(const struct chunk_walker *walker, uint64_t frame, const struct code *code)
{
	struct remote *memory = memory_of(walker);

	return !(code->rule.flags & RULE_FLAG_GUARDED) ||
	       code->checked_round == walker->heap->round ||
	       code->guard.check == guard_check(remote_number(memory, frame - code->guard.distance,
							      sizeof(uint32_t)),
						remote_word(memory, frame + 1));
}

/* Returns NULL unless this is the JVM's code. The next call may free the result. */
static const struct code *code_at(struct chunk_walker *walker, uint64_t frame)
{
	struct code *code = g_hash_table_lookup(walker->codes, GSIZE_TO_POINTER(frame));
	struct code anew = { 0 };

	if (!code || !is_current(walker, frame, code)) {
		if (!arch_is_user_address(frame) || !read_code(walker, frame, &anew))
			return NULL;
		if (g_hash_table_size(walker->codes) >= MOST_CODES)
			g_hash_table_remove_all(walker->codes);
		code = g_memdup2(&anew, sizeof(anew));
		g_hash_table_insert(walker->codes, GSIZE_TO_POINTER(frame), code);
	}
	code->checked_round = walker->heap->round;
	return code;
}

/* Likewise, but it moves the cursor of a deoptimized frame back to where that was. */
static const struct code *code_of(struct chunk_walker *walker, struct cursor *at)
{
	const struct code *code = code_at(walker, at->frame);

	if (code && code->rule.kind == RULE_REDIRECT) {
		rule_apply(code->rule, at, remote_word, memory_of(walker));
		code = code_at(walker, at->frame);
	}
	return code;
}

/* Returns false if the stack has no room for it. */
static bool add_label(struct chunk_walker *walker, const struct code *code, const struct cursor *at)
{
	uint64_t label =
		rule_label(code->rule, at, code->guard.check, remote_word, memory_of(walker));

	if (walker->labels->len == MOST_FRAMES)
		return false;
	g_array_append_val(walker->labels, label);
	return true;
}

/* Returns the address that a count of words, at `slot`, leads to from `base`. */
static uint64_t follow_count(const struct chunk_walker *walker, uint64_t base, uint64_t slot)
{
	return base + remote_word(memory_of(walker), slot) * WORD;
}

static uint64_t frame_before(const struct chunk_walker *walker, uint64_t sp)
{
	return (remote_word(memory_of(walker), sp - WORD) & ARCH_RETURN_ADDRESS_MASK) - 1;
}

/* An interpreted callee grows its caller's frame, so `sp` may lie below the cursor's. */
static enum step walk_chunk(struct chunk_walker *walker, uint64_t sp, uint64_t bottom)
{
	struct cursor at = { .sp = sp };

	while (sp < bottom - LINK_BYTES) {
		const struct code *code;

		at.frame = frame_before(walker, sp);
		at.fp = follow_count(walker, sp - LINK_BYTES, sp - LINK_BYTES);
		code = code_of(walker, &at);
		if (!code)
			return STEP_NEXT;
		if (code->rule.kind == RULE_INTERPRETED ? at.fp <= sp || at.fp >= bottom
							: code->rule.kind != RULE_SP)
			return STEP_NEXT;
		if (!add_label(walker, code, &at))
			return STEP_CUT;
		if (code->rule.kind == RULE_SP) {
			sp = at.sp += code->rule.cfa_offset;
			continue;
		}
		if (follow_count(walker, at.fp, at.fp + INTERPRETED_LOCALS) + WORD >= bottom)
			break;
		at.sp = follow_count(walker, at.fp, at.fp + ARCH_HOTSPOT_CALLER_SP);
		sp = at.fp + LINK_BYTES;
	}
	return STEP_END;
}

static uint64_t newest_chunk(struct java_heap *heap, uint64_t thread)
{
	return java_follow(heap, java_follow(heap, thread, JAVA_VIRTUAL_CONTINUATION),
			   JAVA_CONTINUATION_CHUNK);
}

/* The words of the stack follow the object's fields. Returns 0 if this is no chunk. */
static uint64_t words_of(struct chunk_walker *walker, uint64_t chunk)
{
	struct java_heap *heap = walker->heap;

	if (!java_field_address(heap, chunk, JAVA_CHUNK_SP))
		return 0;
	if (!walker->chunk_header_bytes)
		walker->chunk_header_bytes =
			hotspot_get(heap->jvm, hotspot_class_of(heap->jvm, chunk), CLASS_SIZE) &
			-WORD;
	return chunk + walker->chunk_header_bytes;
}

/*
 * The innermost frames have the node that the thread has queued, or its deadline, which are new in
 * each wait. The mark also changes when the collector moves what they refer to.
 */
static uint64_t hash_words(const struct chunk_walker *walker, uint64_t start, uint64_t end)
{
	uint64_t words[MARKED_WORDS], hash = 1;
	uint64_t count = MIN((end - start) / WORD, MARKED_WORDS);

	remote_read(memory_of(walker), start, words, count * WORD);
	for (uint64_t i = 0; i < count; i++)
		hash = hash_mix(hash, words[i]);
	return hash;
}

/* STEP_NEXT says that the frames do not fit together, as when the thread has moved on. */
static enum step walk_chunks(struct chunk_walker *walker, uint64_t thread, uint64_t *mark)
{
	struct java_heap *heap = walker->heap;
	uint64_t chunk = newest_chunk(heap, thread);
	enum step step = STEP_END;

	for (int i = 0; chunk && step == STEP_END; i++) {
		uint64_t words = words_of(walker, chunk);
		uint64_t sp = words + java_number(heap, chunk, JAVA_CHUNK_SP) * WORD;
		uint64_t bottom = words + java_number(heap, chunk, JAVA_CHUNK_BOTTOM) * WORD;

		if (!words)
			return STEP_NEXT;
		if (i == MOST_CHUNKS)
			return STEP_CUT;
		if (!*mark && sp < bottom)
			*mark = hash_words(walker, sp, bottom);
		step = walk_chunk(walker, sp, bottom);
		chunk = java_follow(heap, chunk, JAVA_CHUNK_PARENT);
	}
	return step;
}

/* A thread that calls into the JVM leaves an anchor at its last Java frame. */
static enum step walk_carrier(struct chunk_walker *walker, uint64_t thread, uint64_t carrier,
			      uint64_t *mark)
{
	const struct hotspot *jvm = walker->heap->jvm;
	uint64_t anchor = carrier + hotspot_at(jvm, THREAD_ANCHOR);
	uint64_t pc = hotspot_get(jvm, anchor, ANCHOR_PC), sp = hotspot_get(jvm, anchor, ANCHOR_SP);
	struct cursor at = { .frame = pc ? pc - 1 : frame_before(walker, sp),
			     .sp = sp,
			     .fp = hotspot_get(jvm, anchor, ANCHOR_FP) };
	const struct code *code;

	while ((code = code_of(walker, &at)) && code->role == CODE_ORDINARY) {
		/*
		 * Below the JVM's own call into Java, as for a static initializer, is native code.
		 */
		if (code->rule.kind == RULE_FP || !add_label(walker, code, &at)) {
			*mark = hash_words(walker, sp, at.sp);
			return STEP_CUT;
		}
		if (rule_apply(code->rule, &at, remote_word, memory_of(walker)) != STEP_NEXT)
			return STEP_NEXT;
	}
	if (!code)
		return STEP_NEXT;
	*mark = hash_words(walker, sp, at.sp);
	return code->role == CODE_ENTRY ? STEP_END : walk_chunks(walker, thread, mark);
}

/* Returns NULL if a label names no method, as in a stack that changed while it was read. */
static struct task_stack *name_stack(struct chunk_walker *walker, struct task_list *list,
				     uint64_t key, bool is_whole)
{
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct frame));
	g_autoptr(GPtrArray) named = g_ptr_array_new();

	for (guint i = 0; i < walker->labels->len; i++)
		name_label(walker, java_item(walker->labels, i), named);
	for (guint i = 0; i < named->len; i++) {
		const struct frame *frame = named->pdata[i];

		if (!strcmp(frame->function, "[unknown]"))
			return NULL;
		g_array_append_vals(frames, frame, 1);
	}
	if (!frames->len || remote_is_spent(walker->heap->lasting_memory))
		return NULL;
	is_whole &= g_str_has_prefix(g_array_index(frames, struct frame, frames->len - 1).function,
				     "jdk.internal.vm.Continuation.enter");
	return task_list_add_stack(list, key, g_steal_pointer(&frames), is_whole);
}

void chunk_walker_read_stack(struct chunk_walker *walker, struct task_list *list, uint64_t thread,
			     uint64_t carrier, struct task *task)
{
	enum step step;
	uint64_t key;

	g_array_set_size(walker->labels, 0);
	task->mark = 0;
	task->stack = NULL;
	step = carrier ? walk_carrier(walker, thread, carrier, &task->mark)
		       : walk_chunks(walker, thread, &task->mark);
	if (step == STEP_NEXT || remote_is_spent(memory_of(walker)))
		return;
	key = step;
	for (guint i = 0; i < walker->labels->len; i++)
		key = hash_mix(key, java_item(walker->labels, i));
	task->stack = task_list_find_stack(list, key);
	if (!task->stack)
		task->stack = name_stack(walker, list, key, step == STEP_END);
}

bool chunk_walker_is_preempted(struct chunk_walker *walker, uint64_t thread)
{
	return java_number(walker->heap, newest_chunk(walker->heap, thread), JAVA_CHUNK_FLAGS) &
	       CHUNK_IS_PREEMPTED;
}

/* Each takes one of the chunk's first words, which the collector may have compressed in place. */
void chunk_walker_list_locks(struct chunk_walker *walker, uint64_t thread, GArray *objects)
{
	struct java_heap *heap = walker->heap;
	uint64_t chunk = newest_chunk(heap, thread);
	uint64_t count = java_number(heap, chunk, JAVA_CHUNK_LOCKS);
	bool is_compressed = count && java_number(heap, chunk, JAVA_CHUNK_FLAGS) & CHUNK_HAS_BITMAP;

	for (uint64_t i = 0; i < MIN(count, MOST_FAST_LOCKS); i++) {
		uint64_t slot = words_of(walker, chunk) + i * WORD;
		uint64_t object = is_compressed ? java_reference_at(heap, slot)
						: remote_word(memory_of(walker), slot);

		g_array_append_val(objects, object);
	}
}
