/*
 * A lock's owner comes next, if the lock records one. Otherwise there are suspects. A database's
 * lock may be kept by any session that has been idle for as long as the lock has had waiters. For
 * another lock, the best suspect is elsewhere in the function in which the waiters wait. Failing
 * that, it is any thread that has not woken since they came.
 */
#include "base/each.h"
#include "resolve/follow/next.h"
#include "resolve/hangs/deadlocks.h"
#include "target/status.h"

/* A lock has no suspects until a wait is this old, as its holder may be one of many until then. */
#define SUSPECTS_FROM_NS 500000000
/* A holder may go on for this long after the first waiter has come, before it sleeps. */
#define HOLDER_LAG_NS 50000000
/* Two frames with no name are taken to be in one function if they are this near. */
#define NEAR_BYTES 1024

static void add_holder(struct walk *walk, const struct walk_step *step, struct actor *waiter,
		       uint32_t tid)
{
	const struct stuck *stuck = waiter->stuck;
	uint32_t pid = stuck->owner ? stuck->owner->pid : status_process_of(tid);
	struct peer *peer = pid ? walk_enter(walk, step, pid) : NULL;
	struct actor *holder = peer ? peer_find_actor(peer, tid) : NULL;

	if (peer && stuck->is_owner_process) {
		walk_add_end(walk, step, LINK_PROCESS, pid, SEEN_UNANSWERED);
		FOR_EACH (struct actor, actor, peer->actors)
			walk_add(walk, step, (struct member){ actor, .link = LINK_AMONG });
	} else if (holder && holder != waiter) {
		walk_add(walk, step,
			 (struct member){ holder, .link = step->seen == SEEN_LOCK ? LINK_HOLDER
										  : LINK_PEER });
		if (deadlocks_may_include(waiter->peer->scan, stuck))
			walk_add_sure_wait(walk, step, waiter, holder, stuck->object);
	}
}

static bool is_same_function(const struct frame *a, const struct frame *b)
{
	if (a->function || b->function)
		return a->function == b->function;
	return a->module == b->module && a->offset - b->offset + NEAR_BYTES < 2 * NEAR_BYTES;
}

static bool is_past(const struct stack *stack, const struct stack *waiters)
{
	const struct frame *place = NULL;

	for (uint32_t i = 0; i < waiters->depth && !place; i++)
		place = waiters->frames[i]->plumbing ? NULL : waiters->frames[i];
	for (uint32_t i = 0; place && i < stack->depth; i++)
		if (is_same_function(stack->frames[i], place))
			return stack != waiters;
	return false;
}

static void add_suspects(struct walk *walk, const struct walk_step *step, struct actor *waiter)
{
	const struct object *lock = waiter->stuck->object;
	const struct stack *place = actor_stack(&walk->peers, waiter);

	FOR_EACH (struct actor, actor, waiter->peer->actors) {
		bool has_slept = actor->age_ns + HOLDER_LAG_NS >= waiter->age_ns;

		if (actor->stuck && actor->stuck->object == lock)
			continue;
		if (lock->kind && lock->kind->holder_query) {
			if (actor->seen == SEEN_CLIENT && has_slept)
				walk_add(walk, step,
					 (struct member){ actor, .link = LINK_SUSPECT });
		} else if (has_slept && is_past(actor_stack(&walk->peers, actor), place)) {
			walk_add(walk, step, (struct member){ actor, .link = LINK_SUSPECT });
		} else if (has_slept || actor->seen == SEEN_RUNNING) {
			walk_add(walk, step, (struct member){ actor, .link = LINK_AMONG });
		}
	}
}

void next_after_lock(struct walk *walk, const struct walk_step *step)
{
	uint32_t inner_tid = 0, outer_tid = 0;
	struct actor *oldest = NULL;

	FOR_EACH (const struct member, member, step->members) {
		struct actor *waiter = member->actor;
		const struct stuck *stuck = waiter->stuck;

		if (!stuck || stuck->owner_exited)
			continue;
		/* That search is slow, and a step's waiters mostly have one holder. */
		if (!stuck->owner_tid && stuck->inner_owner_tid &&
		    stuck->inner_owner_tid != inner_tid) {
			inner_tid = stuck->inner_owner_tid;
			outer_tid = status_find_neighbour(waiter->peer->pid, inner_tid);
		}
		if (stuck->owner_tid || stuck->inner_owner_tid)
			add_holder(walk, step, waiter, stuck->owner_tid ?: outer_tid);
		else if (!oldest || waiter->age_ns > oldest->age_ns)
			oldest = waiter;
	}
	if (oldest && oldest->age_ns >= SUSPECTS_FROM_NS)
		add_suspects(walk, step, oldest);
}
