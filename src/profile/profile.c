/*
 * Creates and destroys profiles, and interns their strings, frames, stacks, threads and locks in
 * hash tables.
 */
#include "profile/profile.h"

#include <string.h>

#include "base/each.h"
#include "profile/index.h"
#include "profile/row_kinds.h"
#include "profile/traits.h"

const char *const layer_names[LAYER_COUNT] = { "user", "kernel-mutex", "spinlock" };
const char *const coverage_names[COVERAGE_COUNT] = { "full", "partial", "none" };
const char *const evidence_names[EVIDENCE_COUNT] = { "release", "owner", "previous-winner", "waker",
						     "census" };
const char *const link_names[LINK_COUNT] = {
	"start",   "holder",	"suspect",    "peer",	"worker",     "among",	 "cycle",
	"process", "too-large", "unreadable", "remote", "unsearched", "too-far", "not-found",
};
const char *const task_wait_names[TASK_WAIT_COUNT] = {
	"none",	     "runs",  "ready",	"lock", "permit", "put",   "take",  "select",
	"condition", "event", "future", "join", "read",	  "write", "sleep", "other",
};
const char *const seen_names[SEEN_COUNT] = {
	"running", "preempted", "spinning",   "spinning-lock", "retrying", "polling-lock",
	"lock",	   "disk",	"futex",      "timer",	       "child",	   "accept",
	"poll",	   "event",	"client",     "reply",	       "input",	   "full",
	"serving", "answering", "unanswered", "unread",	       "backlog",  "unclear",
	"awaited", "stopped",	"other",
};
const char *const holder_state_names[HOLDER_STATE_COUNT] = {
	"running", "preempted", "sleep", "io", "lock", "unknown",
};
const char *const deadlock_kind_names[DEADLOCK_KIND_COUNT] = { "cycle", "owner-exited",
							       "held-at-fork" };
const char *const hold_end_names[HOLD_END_COUNT] = { "released", "from-before", "still-held",
						     "thread-exited" };

/* Members are interned before what holds them, so they are hashed and compared by address. */
static guint frame_hash(const void *key)
{
	const struct frame *frame = key;
	uint64_t hash = index_hash(frame->line, frame->offset);

	return index_hash_pointer(index_hash_pointer(hash, frame->function), frame->module);
}

static gboolean frame_equal(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;

	return a->function == b->function && a->module == b->module && a->file == b->file &&
	       a->build_id == b->build_id && a->offset == b->offset && a->line == b->line &&
	       a->kind == b->kind && a->inlined == b->inlined && a->plumbing == b->plumbing;
}

static guint stack_hash(const void *key)
{
	const struct stack *stack = key;
	uint64_t hash = 0;

	for (uint32_t i = 0; i < stack->depth; i++)
		hash = index_hash_pointer(hash, stack->frames[i]);
	return hash;
}

static gboolean stack_equal(const void *left, const void *right)
{
	const struct stack *a = left, *b = right;

	return a->depth == b->depth && !memcmp(a->frames, b->frames, a->depth * sizeof(*a->frames));
}

static guint thread_hash(const void *key)
{
	const struct thread *thread = key;

	return index_hash_pointer(index_hash((uint64_t)thread->pid << 32, thread->tid),
				  thread->comm);
}

static gboolean thread_equal(const void *left, const void *right)
{
	const struct thread *a = left, *b = right;

	return a->pid == b->pid && a->tid == b->tid && a->comm == b->comm &&
	       a->process == b->process && a->cgroup == b->cgroup && a->pod == b->pod &&
	       a->uid == b->uid && a->priority == b->priority;
}

/* `owner` is a lock if `is_lock`, and else a profile. */
static void create_row_lists(void *owner, bool is_lock)
{
	for (const struct row_kind *const *kind = row_kinds; *kind; kind++)
		if (((*kind)->owner == ROWS_OF_LOCK) == is_lock)
			*row_list(*kind, owner) = g_ptr_array_new();
}

static void destroy_row_lists(void *owner, bool is_lock)
{
	for (const struct row_kind *const *kind = row_kinds; *kind; kind++)
		if (((*kind)->owner == ROWS_OF_LOCK) == is_lock)
			g_ptr_array_unref(*row_list(*kind, owner));
}

static void lock_destroy(void *data)
{
	struct lock *lock = data;

	if (lock->mappings)
		g_array_unref(lock->mappings);
	destroy_row_lists(lock, true);
	g_free(lock);
}

static void deadlock_destroy(void *data)
{
	struct deadlock *deadlock = data;

	g_array_unref(deadlock->threads);
	g_free(deadlock);
}

struct profile *profile_create(enum mode mode)
{
	struct profile *profile = g_new0(struct profile, 1);
	struct profile_index *index = g_new0(struct profile_index, 1);

	index->strings = g_string_chunk_new(16384);
	index->frames = g_hash_table_new_full(frame_hash, frame_equal, g_free, NULL);
	index->stacks = g_hash_table_new_full(stack_hash, stack_equal, g_free, NULL);
	index->threads = g_hash_table_new_full(thread_hash, thread_equal, g_free, NULL);
	index->locks = g_hash_table_new(g_str_hash, g_str_equal);
	index->warnings = g_hash_table_new(NULL, NULL);
	index->rows = index_create_rows();

	profile->mode = mode;
	profile->locks = g_ptr_array_new_with_free_func(lock_destroy);
	create_row_lists(profile, false);
	profile->deadlocks = g_ptr_array_new_with_free_func(deadlock_destroy);
	profile->inversions = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
	profile->stalls = g_array_new(false, false, sizeof(struct stall));
	profile->long_waits = g_array_new(false, false, sizeof(struct long_wait));
	profile->warnings = g_array_new(false, false, sizeof(struct warning));
	profile->index = index;
	return profile;
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;

	struct profile_index *index = profile->index;
	GHashTable *tables[] = { index->frames, index->stacks,	 index->threads,
				 index->locks,	index->warnings, index->rows };

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		g_hash_table_unref(tables[i]);
	g_string_chunk_free(index->strings);
	g_free(index);
	g_ptr_array_unref(profile->locks);
	destroy_row_lists(profile, false);
	g_ptr_array_unref(profile->deadlocks);
	g_ptr_array_unref(profile->inversions);
	g_array_unref(profile->stalls);
	g_array_unref(profile->long_waits);
	g_array_unref(profile->warnings);
	g_free(profile);
}

const char *profile_string(struct profile *profile, const char *text)
{
	return text ? g_string_chunk_insert_const(profile->index->strings, text) : NULL;
}

static const void *intern(GHashTable *set, const void *value, size_t size_bytes)
{
	void *known = g_hash_table_lookup(set, value);

	if (!known) {
		known = g_memdup2(value, size_bytes);
		g_hash_table_add(set, known);
	}
	return known;
}

static bool has_same_text(const struct frame *interned, const struct frame *frame)
{
	struct frame copy = *frame;

	copy.function = interned->function;
	copy.module = interned->module;
	copy.file = interned->file;
	copy.build_id = interned->build_id;
	return frame_equal(interned, &copy) && !g_strcmp0(interned->function, frame->function) &&
	       !g_strcmp0(interned->module, frame->module) &&
	       !g_strcmp0(interned->file, frame->file) &&
	       !g_strcmp0(interned->build_id, frame->build_id);
}

const struct frame *profile_frame(struct profile *profile, const struct frame *frame)
{
	size_t slot = index_hash(frame->line, frame->offset) % RECENT_FRAMES;
	const struct frame **recent = &profile->index->recent_frames[slot];
	struct frame copy = *frame;

	if (*recent && has_same_text(*recent, frame))
		return *recent;
	copy.function = profile_string(profile, copy.function);
	copy.module = profile_string(profile, copy.module);
	copy.file = profile_string(profile, copy.file);
	copy.build_id = profile_string(profile, copy.build_id);
	*recent = intern(profile->index->frames, &copy, sizeof(copy));
	return *recent;
}

const struct stack *profile_stack_of(struct profile *profile, const struct frame *const *frames,
				     size_t depth)
{
	struct stack *stack = g_malloc(sizeof(*stack) + depth * sizeof(*stack->frames));
	const struct stack *known;

	stack->depth = depth;
	for (size_t i = 0; i < depth; i++)
		stack->frames[i] = frames[i];
	known = g_hash_table_lookup(profile->index->stacks, stack);
	if (known) {
		g_free(stack);
		return known;
	}
	g_hash_table_add(profile->index->stacks, stack);
	return stack;
}

const struct stack *profile_stack(struct profile *profile, const struct frame *frames, size_t depth)
{
	g_autofree const struct frame **interned = g_new(const struct frame *, depth);

	for (size_t i = 0; i < depth; i++)
		interned[i] = profile_frame(profile, &frames[i]);
	return profile_stack_of(profile, interned, depth);
}

const struct thread *profile_thread(struct profile *profile, const struct thread *thread)
{
	struct thread copy = *thread;

	copy.comm = profile_string(profile, copy.comm);
	copy.process = profile_string(profile, copy.process);
	copy.pod = profile_string(profile, copy.pod);
	copy.cgroup = profile_string(profile, copy.cgroup);
	return intern(profile->index->threads, &copy, sizeof(copy));
}

struct lock *profile_lock(struct profile *profile, const struct lock_info *info)
{
	struct lock *lock = g_hash_table_lookup(profile->index->locks, info->key);

	if (lock) {
		lock->info.idle = info->idle;
		lock->info.inferred = info->inferred;
		return lock;
	}
	lock = g_new0(struct lock, 1);
	lock->info = *info;
	lock->info.is_blocking |= lock_traits(info)->is_loop;
	lock->info.key = profile_string(profile, info->key);
	lock->info.name = profile_string(profile, info->name);
	lock->info.type = profile_string(profile, info->type);
	lock->info.file = profile_string(profile, info->file);
	lock->info.peer = profile_string(profile, info->peer);
	create_row_lists(lock, true);
	g_hash_table_insert(profile->index->locks, (void *)lock->info.key, lock);
	g_ptr_array_add(profile->locks, lock);
	return lock;
}

void profile_add_mapping(struct lock *lock, uint32_t pid, uint64_t address)
{
	struct lock_mapping mapping = { pid, address };

	if (!lock->mappings)
		lock->mappings = g_array_new(false, false, sizeof(mapping));
	FOR_EACH (const struct lock_mapping, known, lock->mappings)
		if (known->pid == pid && known->address == address)
			return;
	g_array_append_val(lock->mappings, mapping);
}

enum holder_state holder_state_of(enum seen seen)
{
	if (seen < SEEN_POLLING_LOCK)
		return seen == SEEN_PREEMPTED ? HOLDER_PREEMPTED : HOLDER_RUNNING;
	if (seen <= SEEN_LOCK)
		return HOLDER_LOCK;
	return seen == SEEN_DISK || (seen >= SEEN_CLIENT && seen <= SEEN_FULL) ? HOLDER_IO
									       : HOLDER_SLEEP;
}

static bool deadlock_has(const struct deadlock *deadlock, const struct stuck_thread *stuck)
{
	FOR_EACH (const struct stuck_thread, known, deadlock->threads)
		if (known->thread == stuck->thread && known->waits_for == stuck->waits_for)
			return true;
	return false;
}

void profile_add_deadlock(struct profile *profile, enum deadlock_kind kind,
			  const struct stuck_thread *threads, size_t count)
{
	/* Each slice of a trace sees the same deadlock again, perhaps from another thread. */
	FOR_EACH_POINTER (const struct deadlock, known, profile->deadlocks) {
		bool same = known->kind == kind && known->threads->len == count;

		for (size_t t = 0; same && t < count; t++)
			same = deadlock_has(known, &threads[t]);
		if (same)
			return;
	}

	struct deadlock *deadlock = g_new(struct deadlock, 1);

	deadlock->kind = kind;
	deadlock->threads = g_array_sized_new(false, false, sizeof(*threads), count);
	g_array_append_vals(deadlock->threads, threads, count);
	g_ptr_array_add(profile->deadlocks, deadlock);
}
