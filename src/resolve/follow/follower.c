/*
 * A walk reads other processes as they are now, and so needs a fresh scan of the targets. It runs
 * in the reader's thread, which has the symbols. A census that it passes over adds its time to the
 * next walk.
 */
#include "resolve/follow/follower.h"

#include <unistd.h>

#include "base/arithmetic.h"
#include "base/each.h"
#include "base/kernel_clock.h"
#include "profile/row_kinds.h"
#include "resolve/follow/next.h"
#include "resolve/hangs/deadlocks.h"

#define FRESH_NS 200000000
/*
 * A wait is followed from this age on. One for a reply or a full pipe is so at any age, but not by
 * `watch`.
 */
#define LASTING_NS 100000000
#define WATCHED_NS 1000000000
/* Walks take one part in so many of a CPU, and more if the machine has over two. */
#define TRACE_PARTS 200
#define WATCH_PARTS 2000
#define MOST_CPU_FACTOR 8
/* What it takes to unwind and name one stack. */
#define COPY_NS 100000

struct follower {
	struct capture *capture;
	const struct trace_options *options;
	struct ends *ends;
	uint64_t owed_ns; /* the time of the censuses since the last walk */
	uint64_t due_ns;
	uint64_t last_used_ns; /* all the CPU time of that walk */
};

struct follower *follower_create(struct capture *capture, const struct trace_options *options)
{
	struct follower *follower = g_new(struct follower, 1);

	*follower = (struct follower){ capture, options, .ends = ends_create(capture) };
	return follower;
}

void follower_destroy(struct follower *follower)
{
	ends_destroy(follower->ends);
	g_free(follower);
}

static bool is_start(const struct actor *actor, uint64_t least_ns)
{
	if (actor->seen == SEEN_REPLY || actor->seen == SEEN_FULL)
		return actor->age_ns >= least_ns;
	return actor->age_ns >= MAX(least_ns, LASTING_NS) &&
	       (actor->seen == SEEN_LOCK ||
		(actor->seen == SEEN_INPUT && actor->channel->fd != STDIN_FILENO));
}

static bool is_serving(const struct peer *peer)
{
	FOR_EACH_POINTER (const struct channel, channel, peer->channels)
		if (peer_is_serving(peer, channel))
			return true;
	return false;
}

/* The census cannot tell by itself that a Unix connection is awaited. */
static void add_to_census(struct walk *walk, struct actor *actor, const struct channel *channel)
{
	struct resolver *resolver = walk->peers.resolver;
	g_autofree char *address = channel_format_address(channel);
	struct census_row row = { actor_thread(&walk->peers, actor),
				  resolver_stack(resolver, 0, 0),
				  SEEN_AWAITED,
				  profile_string(resolver->profile, address),
				  walk->weight_ns,
				  .longest_ns = walk_request_age_ns(actor->peer, channel) };

	profile_add_row(resolver->profile, &census_rows, NULL, &row);
}

static void add_connections(struct walk *walk, const struct peer *peer, uint64_t least_ns)
{
	struct actor *first = &g_array_index(peer->actors, struct actor, 0);
	guint unix_count = 0;

	FOR_EACH_POINTER (const struct channel, channel, peer->channels) {
		if (channel->role != CHANNEL_CONNECTED || peer_waits_on(peer, channel) ||
		    (channel->family == CHANNEL_UNIX && ++unix_count > WALK_MOST_CONNECTIONS))
			continue;
		if (channel->family == CHANNEL_UNIX && next_is_awaited(walk, peer, channel))
			add_to_census(walk, first, channel);
		else if (channel->last_sender != SENDER_SELF ||
			 channel_ticks_ns(channel->sent_ticks) < least_ns)
			continue;
		walk_add(walk, NULL, (struct member){ first, LINK_START, .connection = channel });
	}
}

static void add_starts(struct walk *walk, uint64_t least_ns)
{
	g_autoptr(GList) targets = g_hash_table_get_values(walk->peers.by_pid);

	for (const GList *item = targets; item; item = item->next) {
		const struct peer *peer = item->data;
		bool serves = is_serving(peer);

		FOR_EACH (struct actor, actor, peer->actors)
			if (is_start(actor, least_ns) ||
			    (actor->seen == SEEN_CHILD && actor->age_ns >= least_ns &&
			     (serves || peer->thread_count > 1 || actor->age_ns >= WATCHED_NS)))
				walk_add(walk, NULL, (struct member){ actor, .link = LINK_START });
		if (serves && peer_polls(peer))
			add_connections(walk, peer, least_ns);
	}
}

/* A thread that waits for its client is idle, unless it is known to be the one that is needed. */
static void follow_step(struct walk *walk, const struct walk_step *step)
{
	const struct member *first = &g_array_index(step->members, struct member, 0);

	/* A session's client that waits for input waits for a person, or for a script. */
	if (step->seen == SEEN_INPUT && step->before && step->before->seen == SEEN_CLIENT)
		return;
	if (step->depth == WALK_MOST_DEPTH)
		walk_add_end(walk, step, LINK_TOO_FAR, 0, SEEN_OTHER);
	else if (step->seen == SEEN_LOCK || step->seen == SEEN_FUTEX)
		next_after_lock(walk, step);
	else if (step->seen == SEEN_CHILD)
		next_after_child(walk, step);
	else if (step->seen == SEEN_REPLY || step->seen == SEEN_AWAITED ||
		 step->seen == SEEN_FULL || step->seen == SEEN_INPUT ||
		 (step->seen == SEEN_CLIENT && first->link <= LINK_PEER))
		next_after_channel(walk, step);
}

static GArray *list_sure_waiters(void *context)
{
	const struct walk *walk = context;
	GArray *snapshots = g_array_new(false, false, sizeof(struct thread_snapshot));
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);

	FOR_EACH (const struct stuck, wait, walk->sure_waits)
		if (g_hash_table_add(pids, GUINT_TO_POINTER(wait->waiter->pid)))
			capture_glance(walk->peers.capture, wait->waiter->pid, snapshots,
				       WALK_MOST_THREADS);
	return snapshots;
}

static void destroy_step(void *data)
{
	g_array_unref(((struct walk_step *)data)->members);
	g_free(data);
}

static void walk_once(struct walk *walk, uint64_t least_ns)
{
	g_autoptr(GPtrArray) steps = walk->steps = g_ptr_array_new_with_free_func(destroy_step);
	g_autoptr(GArray) sure_waits = walk->sure_waits =
		g_array_new(false, false, sizeof(struct stuck));
	G_GNUC_UNUSED g_autoptr(GHashTable) met = walk->met = g_hash_table_new(NULL, NULL);

	add_starts(walk, least_ns);
	for (guint i = 0; i < steps->len; i++)
		follow_step(walk, steps->pdata[i]);
	deadlocks_find(walk->peers.resolver, (struct lister){ list_sure_waiters, walk }, NULL,
		       sure_waits);
}

/* A trace's end, and each of a slower series of reports, gets a walk whatever that costs. */
static bool is_due(const struct follower *follower, const struct scan *scan, uint64_t now_ns)
{
	const struct trace_options *options = follower->options;

	if (!follower->capture || !mode_shows_locks(options->mode) ||
	    scan->census->lacks_channels || now_ns > scan->time_ns + FRESH_NS)
		return false;
	return now_ns >= follower->due_ns || scan->is_last ||
	       (!scan->is_of_long_waits && !options->is_watching &&
		options->interval_ns >= NS_PER_S);
}

/* Reading a program's symbols is done once, so the whole of a walk counts only if it recurs. */
static void charge(struct follower *follower, const struct walk *walk, uint64_t used_ns,
		   uint64_t now_ns)
{
	uint64_t cost_ns = walk->peers.glance_ns + ends_cost_ns(follower->ends) +
			   (uint64_t)walk->peers.copy_count * COPY_NS;

	cost_ns = MAX(cost_ns, MIN(used_ns, follower->last_used_ns));
	follower->last_used_ns = used_ns;
	follower->owed_ns = 0;
	follower->due_ns =
		now_ns + cost_ns * (follower->options->is_watching ? WATCH_PARTS : TRACE_PARTS) /
				 CLAMP(g_get_num_processors() / 2, 1, MOST_CPU_FACTOR);
}

void follower_walk(struct follower *follower, struct resolver *resolver, const struct scan *scan,
		   const GArray *stuck)
{
	const struct trace_options *options = follower->options;
	struct answer_writer answers = resolver->catalog->answers;
	uint64_t now_ns = capture_now_ns(), used_ns = kernel_clock_thread_ns();
	struct walk walk = { .ends = follower->ends,
			     .may_leave_targets = !options->no_follow,
			     .weight_ns = follower->owed_ns += scan->census->weight_ns };

	if (!is_due(follower, scan, now_ns))
		return;
	/*
	 * The kernel side is told nothing of other processes, as that would push out what it needs.
	 */
	resolver->catalog->answers = answer_writer_of_nobody();
	ends_begin_walk(follower->ends, now_ns);
	walk.peers = peers_create(resolver, follower->capture, scan, stuck);
	walk_once(&walk, options->is_watching ? WATCHED_NS : 0);
	resolver->catalog->answers = answers;
	charge(follower, &walk, kernel_clock_thread_ns() - used_ns, now_ns);
	peers_clear(&walk.peers);
}
