/*
 * A profile's stack is a kernel stack with a user stack under it, and each such pair is joined
 * once. A holder's state, such as I/O or another lock, is worked out from its task state and its
 * stacks.
 */
#include "resolve/rows/resolver.h"

#include "base/each.h"
#include "profile/traits.h"
#include "resolve/catalog/stacks.h"
#include "resolve/rows/by_id.h"

struct stack_pair {
	uint64_t key;
	const struct stack *stack;
};

void resolver_clear(struct resolver *resolver)
{
	g_clear_pointer(&resolver->stacks, g_hash_table_unref);
}

const struct thread *resolver_thread(struct resolver *resolver, uint64_t id)
{
	const struct known_thread *known = catalog_thread(resolver->catalog, id);
	struct thread thread = { .comm = "[unknown]", .process = "[unknown]", .priority = 120 };

	if (known)
		thread = (struct thread){ .pid = known->record.header.pid,
					  .tid = known->record.tid,
					  .comm = known->name ? known->name : known->record.comm,
					  .process = known->record.process,
					  .cgroup = cgroups_path(resolver->cgroups,
								 known->record.cgroup_id),
					  .uid = known->record.uid,
					  .priority = known->record.priority };
	thread.pod = cgroups_pod(resolver->cgroups, thread.cgroup);
	return profile_thread(resolver->profile, &thread);
}

struct raw_stack *resolver_raw_stack(struct resolver *resolver, uint64_t id)
{
	return stacks_name(catalog_stack(resolver->catalog, id), resolver->kernel_symbols);
}

static const struct stack *join_stacks(struct resolver *resolver, uint64_t user_id,
				       uint64_t kernel_id)
{
	const struct raw_stack *kernel = resolver_raw_stack(resolver, kernel_id);
	const struct raw_stack *user = resolver_raw_stack(resolver, user_id);
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct frame));
	struct frame cut = { .function = FRAME_TRUNCATED, .plumbing = true };

	g_array_append_vals(frames, stacks_frames(kernel), stacks_depth(kernel));
	g_array_append_vals(frames, stacks_frames(user), stacks_depth(user));
	if (frames->len && (user_id ? !user || !user->is_whole : kernel && !kernel->is_whole))
		g_array_append_val(frames, cut);
	resolver->profile->lost.stacks += user_id && !user;
	return profile_stack(resolver->profile, (struct frame *)(void *)frames->data, frames->len);
}

const struct stack *resolver_stack(struct resolver *resolver, uint64_t user_id, uint64_t kernel_id)
{
	uint64_t key = hash_mix(hash_mix(0, user_id), kernel_id);
	struct stack_pair *pair;

	if (!resolver->stacks)
		resolver->stacks = by_id_create();
	pair = by_id_get(resolver->stacks, key, sizeof(*pair));
	if (!pair->stack)
		pair->stack = join_stacks(resolver, user_id, kernel_id);
	return pair->stack;
}

static const struct stack *interrupt_stack(struct resolver *resolver, const struct frame *frames,
					   size_t depth)
{
	g_autofree struct frame *marked = g_memdup2(frames, depth * sizeof(*frames));

	for (size_t i = 0; i < depth; i++)
		marked[i].plumbing |= kernel_frame_passes_wakeup(marked[i].function);
	return profile_stack(resolver->profile, marked, depth);
}

void resolver_waker(struct resolver *resolver, uint64_t id, struct time_row *row)
{
	static const struct thread interrupt = { .comm = "[interrupt]", .process = "[interrupt]" };
	const struct known_waker *known = catalog_waker(resolver->catalog, id);
	const struct raw_stack *kernel =
		known ? resolver_raw_stack(resolver, known->waker.stacks.kernel) : NULL;
	size_t depth = kernel_frames_in_interrupt(stacks_frames(kernel), stacks_depth(kernel));

	if (depth &&
	    !kernel_frames_deliver_own_packet(stacks_frames(kernel), stacks_depth(kernel))) {
		row->waker = profile_thread(resolver->profile, &interrupt);
		row->waker_stack = interrupt_stack(resolver, stacks_frames(kernel), depth);
	} else if (known) {
		row->waker = resolver_thread(resolver, known->waker.thread);
		row->waker_stack = resolver_stack(resolver, known->waker.stacks.user,
						  known->waker.stacks.kernel);
	}
}

/* A mutex's spinners queue in the same function as an rwsem's, so only its callers tell. */
static uint32_t flags_of_spin(struct resolver *resolver, const struct tally_key *key)
{
	const struct raw_stack *kernel = resolver_raw_stack(resolver, key->stacks.kernel);

	for (size_t i = 0; key->spin.is_unhooked && key->spin.flags & WAIT_WRITE &&
			   i < MIN(stacks_depth(kernel), 3);
	     i++)
		if (strstr(stacks_frames(kernel)[i].function ?: "", "mutex_"))
			return WAIT_OF(WAIT_KIND_KERNEL_LOCK) | WAIT_MUTEX;
	return key->spin.flags;
}

struct wait_facts resolver_facts(struct resolver *resolver, const struct tally_key *key)
{
	const struct known_thread *thread = catalog_thread(resolver->catalog, key->thread);

	return (struct wait_facts){
		.word = catalog_word_under(resolver->catalog, key->lock, key->stacks.user),
		.user_stack = resolver_raw_stack(resolver, key->stacks.user),
		.kernel_stack = resolver_raw_stack(resolver, key->stacks.kernel),
		.flags = key->kind == TALLY_SPIN ? flags_of_spin(resolver, key) : key->wait.flags,
		.pid = thread ? thread->record.header.pid : 0,
		.is_sample = key->kind == TALLY_SPIN,
	};
}

struct object *resolver_object_of_wait(struct resolver *resolver, const struct tally_key *key)
{
	struct wait_facts facts = resolver_facts(resolver, key);
	struct wait_class unused;

	return objects_find(resolver->objects, &facts, 0, &unused);
}

struct lock *resolver_lock(struct resolver *resolver, struct object *object)
{
	struct lock *lock = object ? profile_lock(resolver->profile, objects_name(object)) : NULL;

	if (!lock || !object->mappings ||
	    (lock->mappings && lock->mappings->len >= object->mappings->len))
		return lock;
	FOR_EACH (const struct lock_mapping, mapping, object->mappings)
		profile_add_mapping(lock, mapping->pid, mapping->address);
	return lock;
}

struct object *resolver_object_of_word(struct resolver *resolver, uint64_t word_id,
				       uint64_t stack_id)
{
	const struct word *word = catalog_word_under(resolver->catalog, word_id, stack_id);
	const struct queue *queue = word ? NULL : places_queue(resolver->places, word_id);

	return word ? word->lock.object : queue ? queue->lock.object : NULL;
}

struct lock *resolver_lock_of_word(struct resolver *resolver, uint64_t word_id, uint64_t stack_id)
{
	return resolver_lock(resolver, resolver_object_of_word(resolver, word_id, stack_id));
}

static enum holder_state blocked_state(struct resolver *resolver,
				       const struct holder_activity *activity)
{
	const struct raw_stack *kernel = resolver_raw_stack(resolver, activity->stacks.kernel);
	const struct raw_stack *user = resolver_raw_stack(resolver, activity->stacks.user);

	if (activity->state == TASK_IS_IO)
		return HOLDER_IO;
	switch (kernel ? kernel->blocking : BLOCKING_OTHER) {
	case BLOCKING_DISK:
	case BLOCKING_NETWORK:
	case BLOCKING_PIPE:
	case BLOCKING_FAULT:
		return HOLDER_IO;
	case BLOCKING_FUTEX:
		/* The wait of a thread that is followed only as a holder. */
		return user && !user->class.kind->idle ? HOLDER_LOCK : HOLDER_SLEEP;
	case BLOCKING_LOCK:
		return HOLDER_LOCK;
	default:
		return HOLDER_SLEEP;
	}
}

void resolver_add_activity(struct resolver *resolver, struct lock *lock,
			   const struct holder_activity *activity, uint64_t blame_ns)
{
	struct activity_row row = {
		.thread = resolver_thread(resolver, activity->thread),
		.stack = resolver_stack(resolver, activity->stacks.user, activity->stacks.kernel),
		.blame_ns = blame_ns,
	};

	if (activity->state == TASK_IS_RUNNING) {
		row.state = HOLDER_RUNNING;
	} else if (activity->state == TASK_IS_RUNNABLE) {
		row.state = HOLDER_PREEMPTED;
	} else if (activity->blocked_on) {
		row.blocked_on = resolver_lock_of_word(resolver, activity->blocked_on,
						       activity->stacks.user);
		row.state = HOLDER_LOCK;
		/* It cannot have held the lock while it waited for another word of the same. */
		if (row.blocked_on == lock)
			return;
		if (row.blocked_on && row.blocked_on->info.idle) {
			row.blocked_on = NULL;
			row.state = HOLDER_SLEEP;
		} else if (row.blocked_on && lock_traits(&row.blocked_on->info)->is_io) {
			row.blocked_on = NULL;
			row.state = HOLDER_IO;
		}
	} else {
		row.state = blocked_state(resolver, activity);
	}
	if (blame_ns)
		profile_add_activity(resolver->profile, lock, &row);
}
