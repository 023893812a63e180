/*
 * No hook has announced the locks that an outsider waits for. So they are read from its system
 * calls and its memory, and put in the catalog. Their names and owners are then found as a
 * target's are.
 */
#include "resolve/follow/peers.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include "base/each.h"
#include "base/hash.h"
#include "base/kernel_clock.h"
#include "resolve/catalog/facts.h"
#include "target/status.h"

static void peer_destroy(void *data)
{
	struct peer *peer = data;

	g_array_unref(peer->actors);
	g_ptr_array_unref(peer->channels);
	g_clear_pointer(&peer->own_stuck, g_array_unref);
	g_clear_pointer(&peer->own_scan, scan_destroy);
	g_free(peer);
}

static struct peer *add_peer(struct peers *peers, uint32_t pid, const struct scan *scan)
{
	struct peer *peer = g_new(struct peer, 1);

	*peer = (struct peer){ .pid = pid,
			       .scan = scan,
			       .actors = g_array_new(false, false, sizeof(struct actor)),
			       .channels = g_ptr_array_new() };
	g_hash_table_insert(peers->by_pid, GUINT_TO_POINTER(pid), peer);
	return peer;
}

static struct actor read_actor(const struct scan *scan, const struct thread_snapshot *snapshot,
			       const struct stuck *stuck)
{
	struct actor actor = { .snapshot = *snapshot,
			       .seen = SEEN_DISK,
			       .stuck = stuck,
			       .age_ns = snapshot->asleep_ns };

	if (snapshot->state <= TASK_IS_RUNNABLE)
		actor.seen = SEEN_RUNNING;
	else if (stuck)
		actor.seen = stuck->object->info.idle ? SEEN_FUTEX : SEEN_LOCK;
	else if (snapshot->state == TASK_IS_STOPPED)
		actor.seen = SEEN_STOPPED;
	else if (snapshot->state == TASK_IS_SLEEPING)
		actor.seen = census_read_call(scan->census, snapshot, &actor.channel);
	/*
	 * The census takes standard input for a terminal, but here it may be a part of a pipeline.
	 */
	if (actor.seen == SEEN_EVENT && actor.channel && actor.channel->family != CHANNEL_DATAGRAM)
		actor.seen = SEEN_INPUT;
	/* A waiter may wake now and then, only to look again. */
	if (stuck && snapshot->unreleased_since_ns &&
	    (snapshot->wait_flags & WAIT_RECHECKS || wait_has(snapshot->wait_flags, TRAIT_POLLED)))
		actor.age_ns = scan->time_ns - MIN(snapshot->unreleased_since_ns, scan->time_ns);
	return actor;
}

/* Adds each thread and channel of the scan to its process, which is added if it is new. */
static void add_scan(struct peers *peers, const struct scan *scan, const GArray *stuck)
{
	g_autoptr(GHashTable) stuck_by_waiter = g_hash_table_new(NULL, NULL);

	FOR_EACH (struct stuck, one, stuck)
		g_hash_table_insert(stuck_by_waiter, (void *)one->waiter, one);
	FOR_EACH (const struct thread_snapshot, snapshot, scan->snapshots) {
		struct peer *peer =
			g_hash_table_lookup(peers->by_pid, GUINT_TO_POINTER(snapshot->pid));
		const struct stuck *wait = g_hash_table_lookup(stuck_by_waiter, snapshot);
		struct actor actor;

		if (!snapshot->counted || !snapshot->pid || snapshot->exited)
			continue;
		if (!peer) {
			peer = add_peer(peers, snapshot->pid, scan);
			peer->is_target = true;
			peer->name = resolver_thread(peers->resolver, snapshot->thread)->process;
		}
		peer->thread_count++;
		if (!wait && peer->actors->len && !census_includes(scan->census, snapshot))
			continue;
		actor = read_actor(scan, snapshot, wait);
		actor.peer = peer;
		g_array_append_val(peer->actors, actor);
	}
	FOR_EACH (struct channel, channel, scan->census->channels) {
		struct peer *peer =
			g_hash_table_lookup(peers->by_pid, GUINT_TO_POINTER(channel->pid));

		if (peer)
			g_ptr_array_add(peer->channels, channel);
	}
}

struct peers peers_create(struct resolver *resolver, struct capture *capture,
			  const struct scan *scan, const GArray *stuck)
{
	struct peers peers = { resolver, capture,
			       .by_pid = g_hash_table_new_full(NULL, NULL, NULL, peer_destroy) };

	add_scan(&peers, scan, stuck);
	return peers;
}

void peers_clear(struct peers *peers)
{
	g_hash_table_unref(peers->by_pid);
}

static bool identify_futex(struct vm *vm, struct thread_snapshot *sleeper, struct lock_record *lock)
{
	uint32_t command = sleeper->call_arguments[1] & FUTEX_CMD_MASK;

	if (sleeper->call_number != SYS_futex ||
	    (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET && command != FUTEX_LOCK_PI))
		return false;
	sleeper->address = lock->address = sleeper->call_arguments[0];
	lock->value = sleeper->call_arguments[2];
	lock->hint = sleeper->call_arguments[1] & FUTEX_PRIVATE_FLAG ? HINT_NONE : HINT_SHARED;
	sleeper->wait_flags = (command == FUTEX_WAIT_BITSET ? WAIT_BITSET : 0) |
			      (sleeper->call_arguments[3] ? WAIT_TIMED : 0) |
			      (command == FUTEX_LOCK_PI ? WAIT_PI : 0) |
			      (lock->value == 1 ? WAIT_ON_ONE : 0) |
			      (lock->value == 2 ? WAIT_ON_TWO : 0);
	if (vm_layout(vm))
		sleeper->wait_flags |= facts_read_awaited(vm, sleeper, lock->header.time_ns, lock);
	return true;
}

static void announce_lock(struct catalog *catalog, const struct peer *peer,
			  struct thread_snapshot *sleeper)
{
	uint64_t time_ns = peer->scan->time_ns;
	struct space *space = processes_find(catalog->processes, peer->pid, time_ns)->space;
	struct lock_record lock = { .header = { RECORD_LOCK, peer->pid, .time_ns = time_ns } };
	bool is_known = false;

	FOR_EACH_RUNTIME (runtime)
		if (!is_known && runtime->identify_sleep)
			is_known = runtime->identify_sleep(space, peer->name, sleeper, &lock);
	if (!is_known && !identify_futex(vm_of(space, time_ns), sleeper, &lock)) {
		sleeper->wait_flags = 0;
		return;
	}
	if (!lock.header.id)
		lock.header.id = hash_mix(hash_mix(sleeper->image, lock.address), lock.value) | 1;
	sleeper->lock = sleeper->blame_id = lock.header.id;
	catalog_add_record(catalog, &lock.header);
}

static struct peer *glance_at(struct peers *peers, uint32_t pid)
{
	struct catalog *catalog = peers->resolver->catalog;
	struct peer *peer = add_peer(peers, pid, NULL);
	struct status_names names = { 0 };
	uint64_t used_ns;

	status_read_names(pid, &names);
	peer->name = profile_string(peers->resolver->profile, names.comm);
	/* Its program is read before the clock starts, as that is done only once. */
	vm_layout(vm_of(processes_find(catalog->processes, pid, capture_now_ns())->space, VM_NOW));
	used_ns = kernel_clock_thread_ns();
	peer->scan = peer->own_scan = scan_glance(peers->capture, catalog, pid);
	peers->glance_ns += kernel_clock_thread_ns() - used_ns;
	peers->copy_count += peer->scan->copy_count;
	scan_add_stacks(peer->scan, catalog);
	FOR_EACH (struct thread_snapshot, snapshot, peer->scan->snapshots) {
		if (!catalog_stack(catalog, snapshot->user_stack))
			snapshot->user_stack = 0;
		else if (snapshot->state == TASK_IS_SLEEPING)
			announce_lock(catalog, peer, snapshot);
	}
	peer->own_stuck = owners_find(peers->resolver, peer->scan);
	add_scan(peers, peer->scan, peer->own_stuck);
	return peer;
}

struct peer *peers_find(struct peers *peers, uint32_t pid)
{
	struct peer *peer = g_hash_table_lookup(peers->by_pid, GUINT_TO_POINTER(pid));

	if (peer || peers->outsider_count == WALK_MOST_PROCESSES)
		return peer;
	peers->outsider_count++;
	return glance_at(peers, pid);
}

struct actor *peer_find_actor(const struct peer *peer, uint32_t tid)
{
	FOR_EACH (struct actor, actor, peer->actors)
		if (actor->snapshot.tid == tid)
			return actor;
	return NULL;
}

const struct thread *actor_thread(struct peers *peers, struct actor *actor)
{
	if (!actor->snapshot.thread)
		actor->snapshot.thread =
			catalog_add_outsider(peers->resolver->catalog, actor->snapshot.tid, false);
	return resolver_thread(peers->resolver, actor->snapshot.thread);
}

const struct stack *actor_stack(struct peers *peers, const struct actor *actor)
{
	uint64_t id = actor->snapshot.user_stack;

	return resolver_stack(peers->resolver, catalog_stack(peers->resolver->catalog, id) ? id : 0,
			      0);
}

bool peer_waits_on(const struct peer *peer, const struct channel *channel)
{
	FOR_EACH (const struct actor, actor, peer->actors)
		if (actor->channel && actor->channel->id == channel->id)
			return true;
	return false;
}

bool peer_polls(const struct peer *peer)
{
	FOR_EACH (const struct actor, actor, peer->actors)
		if (actor->seen == SEEN_POLL)
			return true;
	return false;
}

bool peer_is_serving(const struct peer *peer, const struct channel *channel)
{
	return channel->role == CHANNEL_ACCEPTED &&
	       (channel->last_sender == SENDER_PEER || channel->last_sender == SENDER_UNKNOWN) &&
	       !peer_waits_on(peer, channel);
}

const struct channel *peer_only_client(const struct peer *peer)
{
	const struct channel *client = NULL;

	FOR_EACH_POINTER (const struct channel, channel, peer->channels) {
		if (channel->role == CHANNEL_PAIRED)
			continue;
		if (client || channel->role != CHANNEL_ACCEPTED)
			return NULL;
		client = channel;
	}
	return peer->thread_count == 1 ? client : NULL;
}
