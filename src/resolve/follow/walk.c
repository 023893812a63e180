/* A step's id is a hash of the step before and of what its members share, so it lasts a trace. */
#include "resolve/follow/walk.h"

#include "base/each.h"
#include "base/hash.h"
#include "base/patterns.h"
#include "profile/row_kinds.h"
#include "target/peek.h"

/* A target is held up by what it has waited this long for. */
#define HELD_UP_NS 500000000
/*
 * So many of a program's native frames tell its steps apart. Further out, its threads may differ.
 */
#define NATIVE_FRAMES 3

static uint64_t hash_stack(uint64_t hash, const struct stack *stack)
{
	uint64_t managed = 0, native = 0, libraries = 0;
	uint32_t native_count = 0;

	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];
		uint64_t id = frame->function ? hash_text(0, frame->function) : frame->offset;

		if (frame_is_managed(frame))
			managed = hash_mix(managed, id);
		else if (frame->plumbing || patterns_match("*.so *.so.*", frame->module))
			libraries = hash_mix(libraries, i ? id : 0);
		else if (native_count++ < NATIVE_FRAMES)
			native = hash_mix(native, id);
	}
	return hash_mix(hash, managed ?: native ?: libraries);
}

static uint32_t id_of(const struct step_row *row)
{
	uint64_t hash = hash_mix(hash_mix(row->after, row->link), row->seen);

	hash = hash_text(hash_text(hash, row->thread->process), row->session);
	/* Each client has a port of its own. */
	if (row->seen != SEEN_CLIENT)
		hash = hash_text(hash, row->what);
	return (uint32_t)(row->seen == SEEN_RUNNING ? hash : hash_stack(hash, row->stack)) | 1;
}

static bool is_on_path(const struct walk_step *step, const struct member *member)
{
	for (; step; step = step->before)
		FOR_EACH (const struct member, earlier, step->members)
			if (earlier->actor == member->actor &&
			    earlier->connection == member->connection)
				return true;
	return false;
}

/* A session may poll for its client to ask, or to read. */
static void describe_session(struct profile *profile, struct actor *actor, struct step_row *row)
{
	const struct channel *client = peer_only_client(actor->peer);
	struct database_session session = { 0 };

	FOR_EACH_RUNTIME (runtime)
		if (!session.state && runtime->describe_session)
			runtime->describe_session(actor->peer->name, &actor->snapshot, &session);
	row->session = profile_string(profile, session.state);
	row->remedy = profile_string(profile, session.remedy);
	g_free(session.state);
	g_free(session.remedy);
	if (actor->seen != SEEN_POLL || !client || !(session.is_idle || client->is_full))
		return;
	actor->seen = client->is_full ? SEEN_FULL : SEEN_CLIENT;
	actor->channel = client;
	if (session.is_idle)
		actor->age_ns = MAX(actor->age_ns, channel_ticks_ns(client->quiet_ticks));
}

/* A Unix socket keeps no times, so the youngest request that it may be for stands in. */
uint64_t walk_request_age_ns(const struct peer *peer, const struct channel *connection)
{
	uint32_t ticks = connection->family == CHANNEL_UNIX ? UINT32_MAX : connection->sent_ticks;

	FOR_EACH_POINTER (const struct channel, channel, peer->channels)
		if (connection->family == CHANNEL_UNIX && peer_is_serving(peer, channel))
			ticks = MIN(ticks, channel->quiet_ticks);
	return ticks == UINT32_MAX ? 0 : channel_ticks_ns(ticks);
}

static struct step_row describe(struct walk *walk, const struct member *member)
{
	struct resolver *resolver = walk->peers.resolver;
	struct actor *actor = member->actor;
	struct step_row row = { .thread = actor_thread(&walk->peers, actor),
				.link = member->link,
				.is_timely = member->is_timely,
				.time_ns = walk->weight_ns };
	g_autofree char *address = NULL;

	if (member->link != LINK_START && !member->connection && !actor->stuck)
		describe_session(resolver->profile, actor, &row);
	if (member_channel(member))
		address = channel_format_address(member_channel(member));
	row.what = profile_string(resolver->profile, address);
	if (member->connection) {
		row.stack = resolver_stack(resolver, 0, 0);
		row.seen = member->connection->is_full ? SEEN_FULL : SEEN_AWAITED;
		row.longest_ns = walk_request_age_ns(actor->peer, member->connection);
		return row;
	}
	row.stack = actor_stack(&walk->peers, actor);
	row.seen = actor->seen;
	row.longest_ns = actor->age_ns;
	if (actor->stuck && actor->seen == SEEN_LOCK) {
		const struct lock_kind *kind = actor->stuck->object->kind;

		row.what =
			profile_string(resolver->profile, objects_name(actor->stuck->object)->name);
		row.remedy = profile_string(resolver->profile, kind ? kind->holder_query : NULL);
	}
	return row;
}

static struct walk_step *find_step(struct walk *walk, const struct walk_step *before,
				   const struct step_row *row)
{
	struct walk_step *step;

	FOR_EACH_POINTER (struct walk_step, known, walk->steps)
		if (known->id == row->step)
			return known;
	if (walk->steps->len == WALK_MOST_STEPS)
		return NULL;
	step = g_new(struct walk_step, 1);
	*step = (struct walk_step){ row->step, before, before ? before->depth + 1 : 1, row->seen,
				    .members = g_array_new(false, false, sizeof(struct member)) };
	g_ptr_array_add(walk->steps, step);
	return step;
}

void walk_add(struct walk *walk, const struct walk_step *before, struct member member)
{
	uint64_t who = member.connection ? member.connection->id : member.actor->snapshot.tid;
	struct step_row row;
	struct walk_step *step;

	if (!g_hash_table_add(walk->met, GSIZE_TO_POINTER(hash_mix(before ? before->id : 0, who))))
		return;
	if (is_on_path(before, &member)) {
		/* Threads that share a process's work do not wait for themselves. */
		if (member.link != LINK_HOLDER && member.link != LINK_PEER &&
		    member.link != LINK_WORKER)
			return;
		member.link = LINK_CYCLE;
	}
	row = describe(walk, &member);
	row.after = before ? before->id : 0;
	row.step = id_of(&row);
	step = member.link == LINK_CYCLE ? NULL : find_step(walk, before, &row);
	if (step) {
		g_array_append_val(step->members, member);
		step->holds_target_up |=
			before ? before->holds_target_up &&
					 (member.link != LINK_AMONG || member.is_timely ||
					  before->seen == SEEN_INPUT || before->seen == SEEN_CHILD)
			       : row.longest_ns >= HELD_UP_NS || row.seen == SEEN_LOCK;
	}
	profile_add_row(walk->peers.resolver->profile, &step_rows, NULL, &row);
}

void walk_add_end(struct walk *walk, const struct walk_step *before, enum link link, uint32_t pid,
		  enum seen seen)
{
	struct resolver *resolver = walk->peers.resolver;
	struct peer *peer = g_hash_table_lookup(walk->peers.by_pid, GUINT_TO_POINTER(pid));
	struct step_row row = { .stack = resolver_stack(resolver, 0, 0),
				.after = before->id,
				.link = link,
				.seen = seen,
				.time_ns = walk->weight_ns };

	if (peer && peer->actors->len)
		row.thread =
			actor_thread(&walk->peers, &g_array_index(peer->actors, struct actor, 0));
	else
		row.thread = resolver_thread(
			resolver, pid ? catalog_add_outsider(resolver->catalog, pid, true) : 0);
	row.step = id_of(&row);
	profile_add_row(resolver->profile, &step_rows, NULL, &row);
}

struct peer *walk_enter(struct walk *walk, const struct walk_step *from, uint32_t pid)
{
	struct peer *peer = g_hash_table_lookup(walk->peers.by_pid, GUINT_TO_POINTER(pid));

	if (!peer && !walk->may_leave_targets)
		return NULL;
	peer = peers_find(&walk->peers, pid);
	if (!peer)
		walk_add_end(walk, from, LINK_TOO_FAR, 0, SEEN_OTHER);
	else if (!peer->actors->len || peek_is_stuck(pid))
		walk_add_end(walk, from, LINK_UNREADABLE, pid, SEEN_OTHER);
	else if (peer->scan->census->lacks_channels && !peer->is_target)
		walk_add_end(walk, from, LINK_TOO_LARGE, pid, SEEN_OTHER);
	else
		return peer;
	return NULL;
}

void walk_add_sure_wait(struct walk *walk, const struct walk_step *step, struct actor *waiter,
			struct actor *next, struct object *object)
{
	struct stuck wait = { .waiter = &waiter->snapshot,
			      .object = object,
			      .owner_tid = next->snapshot.tid,
			      .owner = &next->snapshot };

	if (step->holds_target_up && scan_is_still(waiter->peer->scan, &waiter->snapshot))
		g_array_append_val(walk->sure_waits, wait);
}
