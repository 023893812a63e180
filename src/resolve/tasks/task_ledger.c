/*
 * A lock that has waits here is copied whole. One that has none has had its waits timed, by Go's
 * probes or as those of pinned carriers, and the ledger adds only what its holders did.
 */
#include "resolve/tasks/task_ledger.h"

#include "base/each.h"
#include "profile/copy.h"
#include "profile/traits.h"

struct task_ledger task_ledger_create(struct resolver *resolver)
{
	return (struct task_ledger){ resolver, profile_create(resolver->profile->mode),
				     g_hash_table_new(NULL, NULL) };
}

void task_ledger_clear(struct task_ledger *ledger)
{
	profile_destroy(ledger->profile);
	g_hash_table_unref(ledger->stacks);
}

const struct thread *task_scene_thread(const struct task_scene *scene, const char *tasks)
{
	const struct thread_snapshot *first = scene->threads->pdata[0];
	struct thread thread = *resolver_thread(scene->ledger->resolver, first->thread);

	thread.tid = 0;
	thread.comm = tasks;
	return profile_thread(scene->ledger->profile, &thread);
}

const struct thread_snapshot *task_scene_find_thread(const struct task_scene *scene,
						     uint64_t thread)
{
	FOR_EACH_POINTER (const struct thread_snapshot, snapshot, scene->threads)
		if (thread &&
		    (snapshot->inner_tid == thread || snapshot_has_control_block(snapshot, thread)))
			return snapshot;
	return NULL;
}

const struct stack *task_ledger_stack(struct task_ledger *ledger, const struct task_stack *stack,
				      uint32_t from)
{
	const struct stack *whole = g_hash_table_lookup(ledger->stacks, stack);

	if (!stack)
		return profile_stack(ledger->profile, NULL, 0);
	if (!whole) {
		g_autoptr(GArray) frames = g_array_copy(stack->frames);
		struct frame cut = { .function = FRAME_TRUNCATED, .plumbing = true };
		uint32_t most = ledger->resolver->catalog->max_frames;

		if (frames->len > most || !stack->is_whole)
			g_array_append_val(g_array_set_size(frames, MIN(frames->len, most)), cut);
		whole = profile_stack(ledger->profile, (struct frame *)(void *)frames->data,
				      frames->len);
		g_hash_table_insert(ledger->stacks, (void *)stack, (void *)whole);
	}
	if (!from || from >= whole->depth)
		return whole;
	return profile_stack_of(ledger->profile, whole->frames + from, whole->depth - from);
}

static const struct stack *copy_stack(struct profile *into, const struct stack *stack)
{
	g_autofree struct frame *frames = g_new(struct frame, stack->depth);

	for (uint32_t i = 0; i < stack->depth; i++)
		frames[i] = *stack->frames[i];
	return profile_stack(into, frames, stack->depth);
}

/*
 * Each sample of a holder that computes in a library would be a place of its own. So its stack
 * begins at the script's function that made the call, or else at the first function with a name.
 */
static const struct stack *from_caller(struct profile *profile, const struct stack *stack)
{
	uint32_t first = stack->depth;

	for (uint32_t i = 0; i < stack->depth; i++) {
		if (frame_is_managed(stack->frames[i])) {
			first = i;
			break;
		}
		if (stack->frames[i]->function && !stack->frames[i]->plumbing)
			first = MIN(first, i);
	}
	return first < stack->depth
		       ? profile_stack_of(profile, stack->frames + first, stack->depth - first)
		       : stack;
}

static enum holder_state state_of(const struct task_scene *scene,
				  const struct thread_snapshot *holder)
{
	const struct channel *channel;

	if (holder->state <= TASK_IS_RUNNABLE)
		return holder->state == TASK_IS_RUNNING ? HOLDER_RUNNING : HOLDER_PREEMPTED;
	return holder_state_of(holder->state == TASK_IS_SLEEPING
				       ? census_read_call(scene->scan->census, holder, &channel)
				       : SEEN_DISK);
}

void task_scene_blame_thread(const struct task_scene *scene, struct lock *lock,
			     const struct thread_snapshot *holder, enum evidence evidence,
			     uint64_t blame_ns)
{
	struct resolver *resolver = scene->ledger->resolver;
	struct profile *profile = scene->ledger->profile;
	uint64_t stack_id =
		resolver_raw_stack(resolver, holder->user_stack) ? holder->user_stack : 0;
	struct hold_row hold = { profile_thread(profile, resolver_thread(resolver, holder->thread)),
				 copy_stack(profile, resolver_stack(resolver, stack_id, 0)),
				 evidence, .blame_ns = blame_ns };

	profile_add_activity(profile, lock,
			     &(struct activity_row){ hold.thread, hold.stack,
						     .state = state_of(scene, holder),
						     .blame_ns = blame_ns });
	if (holder->state <= TASK_IS_RUNNABLE)
		hold.stack = from_caller(profile, hold.stack);
	profile_add_hold(profile, lock, &hold);
}

/* A collector may move a lock, so its name is tried if no lock has its address. */
static struct lock *find_probed(const struct profile *profile, const struct lock *lock)
{
	struct lock *namesake = NULL;

	FOR_EACH_POINTER (struct lock, probed, profile->locks) {
		if (probed->info.pid != lock->info.pid || !probed->waits->len)
			continue;
		if (probed->info.address == lock->info.address)
			return probed;
		if (!lock_traits(&lock->info)->parks_goroutines &&
		    !g_strcmp0(probed->info.name, lock->info.name))
			namesake = probed;
	}
	return namesake;
}

/* A release that a probe has seen is better evidence, so the census names holders only without. */
static void add_holders(struct copier *copier, struct lock *probed, const struct lock *lock)
{
	if (!probed->holds->len)
		FOR_EACH_POINTER (const struct hold_row, row, lock->holds)
			copier_add_row(copier, &hold_rows, probed, row);
	FOR_EACH_POINTER (const struct activity_row, row, lock->activities)
		copier_add_row(copier, &activity_rows, probed, row);
}

void task_ledger_flush(struct task_ledger *ledger)
{
	const struct profile *from = ledger->profile;
	struct profile *into = ledger->resolver->profile;
	g_autoptr(GHashTable) probed = g_hash_table_new(NULL, NULL);
	struct copier *copier = copier_create(into);

	FOR_EACH_POINTER (struct lock, lock, from->locks) {
		struct lock *found = lock->waits->len ? NULL : find_probed(into, lock);

		g_hash_table_insert(probed, lock, found);
		if (found)
			copier_redirect(copier, lock, found);
	}
	FOR_EACH_POINTER (const struct lock, lock, from->locks) {
		if (lock->waits->len)
			copier_add_lock(copier, lock);
		else if (g_hash_table_lookup(probed, lock))
			add_holders(copier, g_hash_table_lookup(probed, lock), lock);
	}
	FOR_EACH_POINTER (const struct census_row, row, from->census)
		copier_add_row(copier, &census_rows, NULL, row);
	FOR_EACH_POINTER (const struct time_row, row, from->times)
		copier_add_time(copier, row);
	copier_add_hangs(copier, from);
	copier_destroy(copier);
	task_ledger_clear(ledger);
	*ledger = task_ledger_create(ledger->resolver);
}
