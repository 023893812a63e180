/*
 * Finds who acts in the process at the other end of a wait. The kernel knows that only if a thread
 * is in a call on that end, or the process has just one. Otherwise all its threads are candidates,
 * and so are the requests that its event loop has passed on, but for those that have not stirred
 * since ours came. The analysis chooses among them.
 */
#include <sys/syscall.h>

#include "base/ids.h"
#include "resolve/follow/next.h"
#include "target/descendants.h"
#include "target/status.h"

/* So many of a step's waits are followed. */
#define MOST_FOLLOWED 64
/* A wait is timely if it began this near to a request's coming, and that was longer ago. */
#define TIMELY_NS 25000000

/* The ends, in one process, of a step's waits. */
struct arrivals {
	struct peer *peer;
	GArray *ends;	    /* of struct channel; none if it is a child that is waited for */
	bool is_shared;	    /* other processes have those ends too */
	bool is_queued;	    /* some wait for any of its threads to be free */
	uint64_t oldest_ns; /* the age of the oldest request; UINT64_MAX if that is unknown */
};

static struct object pipe_object = { .info = { "channel:pipe", "a pipe", "channel",
					       .idle = true } };
static struct object socket_object = { .info = { "channel:socket", "a connection", "channel",
						 .idle = true } };
static struct object child_object = { .info = { "channel:child", "a child process", "channel",
						.idle = true } };

static bool is_in_backlog(const struct channel *end)
{
	return end->role == CHANNEL_QUEUED || end->role == CHANNEL_LISTENS;
}

static bool is_ours(const struct arrivals *arrivals, const struct channel *channel)
{
	FOR_EACH (const struct channel, end, arrivals->ends)
		if (end->id == channel->id && !is_in_backlog(end))
			return true;
	return false;
}

static bool is_timely(const struct arrivals *arrivals, uint64_t age_ns)
{
	FOR_EACH (const struct channel, end, arrivals->ends) {
		uint64_t request_ns = channel_ticks_ns(end->quiet_ticks);

		if (!is_in_backlog(end) && request_ns > 2 * TIMELY_NS &&
		    age_ns - request_ns + TIMELY_NS <= 2 * TIMELY_NS)
			return true;
	}
	return false;
}

static bool has_other_work(const struct arrivals *arrivals)
{
	if (arrivals->is_queued)
		return false;
	FOR_EACH_POINTER (const struct channel, channel, arrivals->peer->channels)
		if (peer_is_serving(arrivals->peer, channel) && !is_ours(arrivals, channel))
			return true;
	return false;
}

static bool is_older(const struct arrivals *arrivals, uint64_t age_ns)
{
	return age_ns > TIMELY_NS && age_ns - TIMELY_NS > arrivals->oldest_ns;
}

/* A proxy has just one connection for each request that it has passed on, and a pool has not. */
static bool matches_requests(const struct peer *peer, const struct channel *connection)
{
	guint requests = 0, alike = 0;

	FOR_EACH_POINTER (const struct channel, channel, peer->channels) {
		requests += peer_is_serving(peer, channel);
		alike += channel->role == CHANNEL_CONNECTED && channel->family == CHANNEL_UNIX &&
			 !strcmp(channel->address, connection->address);
	}
	return alike == requests && alike > 1;
}

/* A server that is ready for a connection's next request is reading it, or has it in its loop. */
static bool has_request(struct walk *walk, const struct peer *client,
			const struct channel *connection, const struct channel *end)
{
	const struct peer *server;

	if (is_in_backlog(end) || end->unread || !end->is_watched)
		return true;
	server = peers_find(&walk->peers, end->pid);
	if (!server || peer_waits_on(server, end))
		return false;
	return peer_only_client(server)
		       ? g_array_index(server->actors, struct actor, 0).seen != SEEN_POLL
		       : matches_requests(client, connection);
}

bool next_is_awaited(struct walk *walk, const struct peer *client, const struct channel *connection)
{
	g_autoptr(GArray) ends = NULL;

	if (connection->unread || !walk->may_leave_targets)
		return false;
	ends = ends_find(walk->ends, connection, true).channels;
	return ends->len &&
	       has_request(walk, client, connection, &g_array_index(ends, struct channel, 0));
}

static void add_passed_on(struct walk *walk, const struct walk_step *step,
			  const struct arrivals *arrivals, enum link link)
{
	const struct peer *peer = arrivals->peer;
	guint count = 0;

	FOR_EACH_POINTER (const struct channel, channel, peer->channels) {
		uint64_t age_ns = channel_ticks_ns(channel->sent_ticks);
		bool is_full = channel->is_full && channel->role != CHANNEL_ACCEPTED;

		if (!is_full && (channel->role != CHANNEL_CONNECTED || is_older(arrivals, age_ns)))
			continue;
		if (peer_waits_on(peer, channel) || is_ours(arrivals, channel))
			continue;
		if (++count > WALK_MOST_CONNECTIONS)
			break;
		if (is_full ||
		    (channel->family == CHANNEL_UNIX ? next_is_awaited(walk, peer, channel)
						     : channel->last_sender == SENDER_SELF))
			walk_add(walk, step,
				 (struct member){ &g_array_index(peer->actors, struct actor, 0),
						  link, is_timely(arrivals, age_ns), channel });
	}
}

static void add_candidates(struct walk *walk, const struct walk_step *step,
			   const struct arrivals *arrivals)
{
	const struct peer *peer = arrivals->peer;
	enum link link = has_other_work(arrivals) || (arrivals->is_shared && !arrivals->is_queued)
				 ? LINK_AMONG
				 : LINK_WORKER;
	guint unclaimed = MAX(arrivals->ends->len, 1);

	FOR_EACH (struct actor, actor, peer->actors) {
		if (actor->channel && is_ours(arrivals, actor->channel)) {
			walk_add(walk, step, (struct member){ actor, .link = LINK_PEER });
			unclaimed -= !!unclaimed;
		}
	}
	if (!unclaimed)
		return;
	FOR_EACH (struct actor, actor, peer->actors) {
		if (peer->thread_count == 1 && !arrivals->is_shared &&
		    (actor->seen != SEEN_POLL || peer_only_client(peer)))
			walk_add(walk, step, (struct member){ actor, .link = LINK_PEER });
		else if (actor->seen == SEEN_POLL || !is_older(arrivals, actor->age_ns))
			walk_add(
				walk, step,
				(struct member){ actor, link,
						 .is_timely = is_timely(arrivals, actor->age_ns) });
	}
	if (peer_polls(peer))
		add_passed_on(walk, step, arrivals, link);
}

static void destroy_arrivals(void *data)
{
	g_array_unref(((struct arrivals *)data)->ends);
	g_free(data);
}

static struct arrivals *arrivals_at(GPtrArray *all, struct peer *peer)
{
	struct arrivals *arrivals;

	FOR_EACH_POINTER (struct arrivals, known, all)
		if (known->peer == peer)
			return known;
	arrivals = g_new(struct arrivals, 1);
	*arrivals = (struct arrivals){ peer,
				       .ends = g_array_new(false, false, sizeof(struct channel)) };
	g_ptr_array_add(all, arrivals);
	return arrivals;
}

/* A poll may have a timeout, and any other thread may end the wait. */
static void note_if_sure(struct walk *walk, const struct walk_step *step,
			 const struct member *member, struct peer *peer, struct object *object)
{
	long call = member->actor->snapshot.call_number;
	bool has_no_timeout = call == SYS_read || call == SYS_readv || call == SYS_write ||
			      call == SYS_writev || call == SYS_recvfrom || call == SYS_sendto ||
			      call == SYS_wait4 || call == SYS_waitid;

	if (!member->connection && has_no_timeout && peer->thread_count == 1)
		walk_add_sure_wait(walk, step, member->actor,
				   &g_array_index(peer->actors, struct actor, 0), object);
}

/* A process that has forked often still has both ends of a pipe, and uses only one. */
static void drop_own_end(GArray *ends, const struct actor *waiter)
{
	for (guint i = 0; ends->len > 1 && i < ends->len; i++)
		if (g_array_index(ends, struct channel, i).pid == waiter->peer->pid)
			g_array_remove_index(ends, i);
}

static void add_arrival(struct walk *walk, const struct walk_step *step,
			const struct member *member, GPtrArray *all)
{
	const struct channel *own = member_channel(member);
	struct found_ends found = ends_find(walk->ends, own, step->seen == SEEN_FULL);
	g_autoptr(GArray) ends = found.channels;
	bool is_alone = ends->len == 1, is_counted = false;
	bool awaits_reply = step->seen == SEEN_REPLY || step->seen == SEEN_AWAITED;

	if (!ends->len && found.end != LINK_START)
		walk_add_end(walk, step, found.end, found.large_pid, SEEN_OTHER);
	if (own->role == CHANNEL_PAIRED)
		drop_own_end(ends, member->actor);
	FOR_EACH (const struct channel, end, ends) {
		bool has_replied =
			awaits_reply && !is_in_backlog(end) && end->last_sender == SENDER_SELF;
		struct peer *peer = has_replied ? NULL : walk_enter(walk, step, end->pid);
		struct arrivals *arrivals = peer ? arrivals_at(all, peer) : NULL;
		bool has_time = awaits_reply && end->family != CHANNEL_UNIX &&
				!is_in_backlog(end) && !end->unread;

		if (!peer)
			continue;
		g_array_append_vals(arrivals->ends, end, 1);
		arrivals->is_shared |= ends->len > 1;
		arrivals->is_queued |= is_in_backlog(end);
		arrivals->oldest_ns =
			MAX(arrivals->oldest_ns,
			    has_time ? channel_ticks_ns(end->quiet_ticks) : UINT64_MAX);
		if (!is_counted)
			walk_add_end(walk, step, LINK_PROCESS, end->pid,
				     is_in_backlog(end) ? SEEN_BACKLOG : SEEN_UNANSWERED);
		is_counted = true;
		if (is_alone)
			note_if_sure(walk, step, member, peer,
				     own->family == CHANNEL_PIPE ? &pipe_object : &socket_object);
	}
}

void next_after_channel(struct walk *walk, const struct walk_step *step)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(destroy_arrivals);

	for (guint i = 0; walk->may_leave_targets && i < MIN(step->members->len, MOST_FOLLOWED);
	     i++) {
		const struct member *member = &g_array_index(step->members, struct member, i);

		if (member_channel(member))
			add_arrival(walk, step, member, all);
	}
	FOR_EACH_POINTER (const struct arrivals, arrivals, all)
		add_candidates(walk, step, arrivals);
}

/* The call may name one child, but only by its id in the caller's own PID namespace. */
static GArray *list_awaited_children(const struct thread_snapshot *parent)
{
	int32_t named = parent->call_number == SYS_wait4 ? (int32_t)parent->call_arguments[0] : 0;
	g_autoptr(GArray) roots = g_array_append_vals(ids_create(), &parent->pid, 1);
	g_autoptr(GArray) descendants = NULL;
	GArray *children = ids_create();
	struct status status;

	if (named > 0 && parent->tid == parent->inner_tid)
		return g_array_append_vals(children, &named, 1);
	descendants = descendants_list(roots);
	FOR_EACH (const uint32_t, pid, descendants)
		if (status_of(*pid, &status) && status.parent == parent->pid)
			g_array_append_vals(children, pid, 1);
	return children;
}

void next_after_child(struct walk *walk, const struct walk_step *step)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(destroy_arrivals);

	for (guint i = 0; i < MIN(step->members->len, MOST_FOLLOWED); i++) {
		const struct member *member = &g_array_index(step->members, struct member, i);
		g_autoptr(GArray) children = list_awaited_children(&member->actor->snapshot);

		FOR_EACH (const uint32_t, pid, children) {
			struct peer *peer = walk_enter(walk, step, *pid);
			struct arrivals *arrivals = peer ? arrivals_at(all, peer) : NULL;

			if (!peer)
				continue;
			arrivals->oldest_ns = UINT64_MAX;
			arrivals->is_shared = children->len > 1;
			walk_add_end(walk, step, LINK_PROCESS, *pid, SEEN_UNANSWERED);
			if (children->len == 1)
				note_if_sure(walk, step, member, peer, &child_object);
		}
	}
	FOR_EACH_POINTER (const struct arrivals, arrivals, all)
		add_candidates(walk, step, arrivals);
}
