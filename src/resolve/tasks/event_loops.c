/*
 * A busy loop always has some work ready, so that counts only once the oldest of it is LATE_NS old.
 * To make up for the start of a long callback, which is so left out, the next LATE_NS count twice.
 * That adds noise, so all counts once in a loop that has only just been much later than that.
 */
#include "resolve/tasks/event_loops.h"

#include "base/arithmetic.h"
#include "base/each.h"
#include "profile/traits.h"
#include "resolve/catalog/stacks.h"
#include "resolve/rows/by_id.h"
#include "runtimes/native/event_loop_frames.h"

/* A socket's times are in the kernel's ticks, which may be 10 ms. */
#define LATE_NS 15000000
#define STILL_LATE_NS 500000000
/* A loop counts as stuck at a slice's end if it was so this recently. */
#define RECENT_NS 2000000000
#define MOST_LOOPS 4096

struct request {
	uint64_t id;
	uint64_t first_id;
	uint64_t sent_bytes;
	uint64_t since_ns;
	bool is_put_off; /* it has been seen to wait while the loop had nothing to do */
};

/* The latest that has been seen of a process's loop keeping work waiting. */
struct delay {
	uint64_t id;
	uint64_t seen_ns;
	uint64_t age_ns;
	struct stuck_thread waiter; /* in the ledger */
};

struct event_loops {
	GHashTable *tids;     /* a set of the threads that have been seen to run a loop */
	GHashTable *away;     /* a set of those that were not polling at the census before */
	GHashTable *at_locks; /* a set of those that wait for a lock at this one */
	GHashTable *late;     /* by pid: when work last had waited for twice LATE_NS */
	GHashTable *sockets;  /* of struct request */
	GHashTable *delays;   /* of struct delay, by pid */
};

struct event_loops *event_loops_create(void)
{
	struct event_loops *loops = g_new(struct event_loops, 1);

	*loops = (struct event_loops){ g_hash_table_new(NULL, NULL),
				       g_hash_table_new(NULL, NULL),
				       g_hash_table_new(NULL, NULL),
				       g_hash_table_new(NULL, NULL),
				       by_id_create(),
				       by_id_create() };
	return loops;
}

void event_loops_destroy(struct event_loops *loops)
{
	g_hash_table_unref(loops->tids);
	g_hash_table_unref(loops->away);
	g_hash_table_unref(loops->at_locks);
	g_hash_table_unref(loops->late);
	g_hash_table_unref(loops->sockets);
	g_hash_table_unref(loops->delays);
	g_free(loops);
}

static void *key_of(const struct thread_snapshot *thread)
{
	return GSIZE_TO_POINTER(hash_mix(thread->image, thread->tid));
}

static enum loop_place place_of(struct event_loops *loops, const struct task_scene *scene,
				const struct thread_snapshot *thread)
{
	const struct raw_stack *stack =
		resolver_raw_stack(scene->ledger->resolver, thread->user_stack);
	enum loop_place place = event_loop_find_place(stacks_frames(stack), stacks_depth(stack));
	const struct channel *channel;

	if (place != LOOP_PLACE_NONE)
		g_hash_table_add(loops->tids, key_of(thread));
	else if (g_hash_table_contains(loops->tids, key_of(thread)) && (!stack || !stack->is_whole))
		place = LOOP_PLACE_CALLBACK;
	if (place == LOOP_PLACE_NONE || thread->state == TASK_IS_STOPPED)
		return LOOP_PLACE_NONE;
	/*
	 * A running thread has the stack of its last sample, which may be from before a callback.
	 */
	if (place == LOOP_PLACE_NESTED || thread->state == TASK_IS_RUNNING)
		return LOOP_PLACE_CALLBACK;
	if ((thread->state == TASK_IS_SLEEPING || !stack) &&
	    census_read_call(scene->scan->census, thread, &channel) == SEEN_POLL)
		return LOOP_PLACE_POLL;
	return place;
}

static uint64_t weigh(struct event_loops *loops, const struct task_scene *scene, uint64_t time_ns,
		      uint64_t oldest_ns)
{
	void *pid = GUINT_TO_POINTER(scene->pid);
	uint64_t late_ns = GPOINTER_TO_SIZE(g_hash_table_lookup(loops->late, pid));

	if (oldest_ns >= 2 * LATE_NS)
		g_hash_table_insert(loops->late, pid, GSIZE_TO_POINTER(scene->scan->time_ns));
	if (oldest_ns >= 2 * LATE_NS || scene->scan->time_ns < late_ns + STILL_LATE_NS)
		return time_ns;
	return oldest_ns < LATE_NS ? 0 : 2 * time_ns;
}

static struct lock *lock_of(const struct task_scene *scene)
{
	g_autofree char *key = g_strdup_printf("loop:%u", scene->pid);

	return profile_lock(
		scene->ledger->profile,
		&(struct lock_info){ key, "event loop", "loop", .idle = true, .pid = scene->pid });
}

static void add_wait(struct event_loops *loops, const struct task_scene *scene, struct wait_row row,
		     uint64_t time_ns, uint64_t age_ns)
{
	struct delay *delay = by_id_get(loops->delays, scene->pid, sizeof(*delay));

	row.stats = (struct wait_stats){ time_ns, .max_ns = age_ns, .estimated_ns = time_ns };
	profile_add_wait(scene->ledger->profile, lock_of(scene), &row);
	if (delay->seen_ns < scene->scan->time_ns || age_ns > delay->age_ns)
		*delay = (struct delay){ scene->pid,
					 scene->scan->time_ns,
					 age_ns,
					 { row.thread, row.stack, lock_of(scene), 0 } };
}

/* Of several loops, the one that is held up was most likely away at the census before, too. */
static GPtrArray *list_holders(struct event_loops *loops, const struct task_scene *scene,
			       GHashTable *was_away, bool *has_loop)
{
	GPtrArray *holders = g_ptr_array_new();
	guint lasting = 0;

	*has_loop = false;
	FOR_EACH_POINTER (struct thread_snapshot, thread, scene->threads) {
		enum loop_place place = census_includes(scene->scan->census, thread)
						? place_of(loops, scene, thread)
						: LOOP_PLACE_NONE;
		bool has_lasted = g_hash_table_contains(was_away, key_of(thread));

		*has_loop |= place != LOOP_PLACE_NONE;
		if (place != LOOP_PLACE_CALLBACK)
			continue;
		g_hash_table_add(loops->away, key_of(thread));
		g_ptr_array_insert(holders, has_lasted ? (int)lasting++ : -1, thread);
	}
	g_ptr_array_set_size(holders, (int)(lasting ?: holders->len));
	return holders;
}

static bool has_request(const struct channel *channel)
{
	if (channel->role == CHANNEL_ACCEPTED)
		return channel->unread || channel->last_sender == SENDER_PEER;
	return channel->role == CHANNEL_LISTENS && channel->unread;
}

static void remember_sockets(struct event_loops *loops, const struct scan *scan)
{
	g_autoptr(GHashTable) before = loops->sockets;

	loops->sockets = by_id_create();
	FOR_EACH (const struct channel, channel, scan->census->channels) {
		const struct request *known = g_hash_table_lookup(before, &channel->id);
		struct request now = { channel->id, channel->first_id, channel->sent_bytes,
				       scan->time_ns, false };

		if (!has_request(channel))
			continue;
		if (known && known->first_id == now.first_id && known->sent_bytes == now.sent_bytes)
			now = *known;
		*(struct request *)by_id_get(loops->sockets, now.id, sizeof(now)) = now;
	}
}

static uint64_t age_of(const struct channel *channel, const struct request *socket, uint64_t now_ns)
{
	/* A Unix socket keeps no times. */
	return channel->family == CHANNEL_UNIX ? now_ns - socket->since_ns
					       : channel_ticks_ns(channel->quiet_ticks);
}

static void put_off_sockets(struct event_loops *loops, const struct task_scene *scene)
{
	FOR_EACH (const struct channel, channel, scene->scan->census->channels) {
		struct request *socket = g_hash_table_lookup(loops->sockets, &channel->id);

		if (channel->pid == scene->pid && socket &&
		    age_of(channel, socket, scene->scan->time_ns) >= LATE_NS)
			socket->is_put_off = true;
	}
}

/* Returns how long the loop has been away at least, as a request's age or a sleep's shows that. */
static uint64_t find_away_ns(const struct event_loops *loops, const struct task_scene *scene,
			     const GPtrArray *holders)
{
	const struct thread_snapshot *holder = holders->pdata[0];
	uint64_t away_ns =
		holders->len == 1 && holder->state > TASK_IS_RUNNABLE ? holder->asleep_ns : 0;

	FOR_EACH (const struct channel, channel, scene->scan->census->channels) {
		const struct request *socket = g_hash_table_lookup(loops->sockets, &channel->id);

		if (channel->pid == scene->pid && socket && !socket->is_put_off && channel->unread)
			away_ns = MAX(away_ns, age_of(channel, socket, scene->scan->time_ns));
	}
	return away_ns;
}

/*
 * A request that has been read counts only if it came just before the loop went away. Workers share
 * their listener, so `counted` has the sockets that another has been blamed for.
 */
static void add_requests(struct event_loops *loops, const struct task_scene *scene,
			 const GPtrArray *holders, GHashTable *counted)
{
	uint64_t count = 0, oldest_ns = find_away_ns(loops, scene, holders), time_ns;

	FOR_EACH_POINTER (const struct thread_snapshot, holder, holders)
		if (g_hash_table_contains(loops->at_locks, key_of(holder)))
			return;
	FOR_EACH (const struct channel, channel, scene->scan->census->channels) {
		struct request *socket = g_hash_table_lookup(loops->sockets, &channel->id);

		if (channel->pid == scene->pid && socket && !socket->is_put_off &&
		    age_of(channel, socket, scene->scan->time_ns) <= oldest_ns + 2 * LATE_NS &&
		    g_hash_table_add(counted, socket))
			count += channel->role == CHANNEL_LISTENS ? channel->unread : 1;
	}
	time_ns = weigh(loops, scene, count * scene->scan->census->weight_ns, oldest_ns);
	if (!time_ns)
		return;
	add_wait(loops, scene,
		 (struct wait_row){ task_scene_thread(scene, TASKS_REQUEST),
				    .stack = task_ledger_stack(scene->ledger, NULL, 0) },
		 time_ns, oldest_ns);
	FOR_EACH_POINTER (const struct thread_snapshot, holder, holders)
		task_scene_blame_thread(scene, lock_of(scene), holder, EVIDENCE_CENSUS,
					time_ns / holders->len);
}

void event_loops_look(struct event_loops *loops, const GArray *scenes, GHashTable *at_locks)
{
	g_autoptr(GHashTable) was_away = loops->away;
	g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) all_holders =
		g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);

	loops->away = g_hash_table_new(NULL, NULL);
	g_hash_table_remove_all(loops->at_locks);
	FOR_EACH_VALUE (const struct thread_snapshot, thread, at_locks)
		g_hash_table_add(loops->at_locks, key_of(thread));
	if (g_hash_table_size(loops->tids) > MOST_LOOPS)
		g_hash_table_remove_all(loops->tids);
	if (g_hash_table_size(loops->late) > MOST_LOOPS)
		g_hash_table_remove_all(loops->late);
	if (scenes->len)
		remember_sockets(loops, g_array_index(scenes, struct task_scene, 0).scan);
	if (!g_hash_table_size(loops->sockets))
		return;
	FOR_EACH (const struct task_scene, scene, scenes) {
		bool has_loop;
		GPtrArray *holders = list_holders(loops, scene, was_away, &has_loop);

		g_ptr_array_add(all_holders, holders);
		if (has_loop && !holders->len)
			put_off_sockets(loops, scene);
	}
	for (guint i = 0; i < scenes->len; i++)
		if (((GPtrArray *)all_holders->pdata[i])->len)
			add_requests(loops, &g_array_index(scenes, struct task_scene, i),
				     all_holders->pdata[i], counted);
}

static bool is_ready_for(const struct task *task, uint64_t thread)
{
	return task->wait == TASK_READY && task->thread == thread && !task->is_extra;
}

static void add_tasks_of(struct event_loops *loops, const struct task_scene *scene,
			 const struct task_list *list, struct wait_row row, uint64_t thread)
{
	const struct thread_snapshot *holder = task_scene_find_thread(scene, thread);
	uint64_t oldest_ns = 0, blame_ns = 0, time_ns;

	if (!holder || g_hash_table_contains(loops->at_locks, key_of(holder)) ||
	    place_of(loops, scene, holder) == LOOP_PLACE_POLL)
		return;
	FOR_EACH (const struct task, task, list->tasks)
		oldest_ns = MAX(oldest_ns, is_ready_for(task, thread) ? task->age_ns : 0);
	if (!oldest_ns && holder->state > TASK_IS_RUNNABLE)
		oldest_ns = holder->asleep_ns;
	time_ns = weigh(loops, scene, row.stats.wait_ns, oldest_ns);
	FOR_EACH (const struct task, task, list->tasks) {
		if (!time_ns || !is_ready_for(task, thread))
			continue;
		row.stack = task_ledger_stack(scene->ledger, task->stack, 0);
		add_wait(loops, scene, row, time_ns, task->age_ns ?: oldest_ns);
		blame_ns += time_ns;
	}
	if (blame_ns)
		task_scene_blame_thread(scene, lock_of(scene), holder, EVIDENCE_CENSUS, blame_ns);
}

void event_loops_add_tasks(struct event_loops *loops, const struct task_scene *scene,
			   const struct task_list *list, const char *tasks, uint64_t task_ns)
{
	g_autoptr(GHashTable) threads = g_hash_table_new(NULL, NULL);
	struct wait_row row = { task_scene_thread(scene, tasks), .stats.wait_ns = task_ns };

	FOR_EACH (const struct task, task, list->tasks)
		if (task->wait == TASK_READY && task->thread &&
		    g_hash_table_add(threads, GSIZE_TO_POINTER(task->thread)))
			add_tasks_of(loops, scene, list, row, task->thread);
}

bool event_loops_are_late(const struct event_loops *loops, uint64_t time_ns)
{
	FOR_EACH_VALUE (const struct delay, delay, loops->delays)
		if (delay->seen_ns == time_ns)
			return true;
	return false;
}

void event_loops_find_stalls(struct event_loops *loops, struct task_ledger *ledger,
			     uint64_t window_ns, uint64_t end_ns)
{
	FOR_EACH_VALUE (const struct delay, delay, loops->delays)
		if (delay->seen_ns + MIN(RECENT_NS, window_ns / 4) >= end_ns &&
		    stall_fills(delay->age_ns, MAX(window_ns, NS_PER_S)))
			g_array_append_vals(ledger->profile->stalls,
					    &(struct stall){ delay->waiter, delay->age_ns }, 1);
	g_hash_table_remove_all(loops->delays);
}
