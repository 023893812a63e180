/*
 * Threads come first, as they show which connections are being read. A client that has sent last
 * has an unanswered request, unless a thread waits for more from it, or it keeps on sending with no
 * answer, as in a one-way protocol.
 */
#include "resolve/rows/census_rows.h"

#include <sys/syscall.h>

#include "base/each.h"
#include "base/hash.h"
#include "profile/row_kinds.h"
#include "resolve/catalog/stacks.h"
#include "resolve/rows/by_id.h"

/* How many of a running thread's frames are searched for a loop that retries. */
#define RETRY_FRAMES 3
/* With more places of naps than this, all are forgotten. */
#define MOST_NAPS 4096

/* Where a thread naps, by its registers. */
struct known_nap {
	uint64_t id;
	uint64_t stack_id; /* the last that was read there */
};

struct known_socket {
	uint64_t id;
	struct channel last;
	uint64_t since_ns; /* since when the same has been waiting in it */
	bool is_stream;	   /* more has come and been read, with no answer in between */
	bool is_kept_up;   /* all that had come by the census before has been read */
};

struct census_memory {
	GHashTable *sockets; /* a set of struct known_socket: those that had something waiting */
	GHashTable *naps;    /* a set of struct known_nap */
};

struct count {
	struct resolver *resolver;
	const struct scan *scan;
	GHashTable *naps;
	GHashTable *being_read; /* a set of channels' ids */
	GHashTable *threads;	/* by pid: a snapshot of that process, its first thread's if any */
};

struct census_memory *census_memory_create(void)
{
	struct census_memory *memory = g_new(struct census_memory, 1);

	memory->sockets = by_id_create();
	memory->naps = by_id_create();
	return memory;
}

void census_memory_destroy(struct census_memory *memory)
{
	g_hash_table_unref(memory->sockets);
	g_hash_table_unref(memory->naps);
	g_free(memory);
}

/* Clients come from ever new ports, and who they are is not lockprof's to keep. */
const char *census_rows_address(struct profile *profile, const struct channel *channel)
{
	g_autofree char *text = channel && channel->role != CHANNEL_ACCEPTED
					? channel_format_address(channel)
					: NULL;

	return profile_string(profile, text);
}

/* In a view of locks, the futex's own row has its name. */
static const char *variable_of(struct profile *profile, const struct raw_stack *stack,
			       const struct thread_snapshot *sleeper)
{
	struct variable variable;
	const char *name;

	if (mode_shows_locks(profile->mode) || !stacks_space(stack) ||
	    !space_variable(stacks_space(stack), sleeper->call_arguments[0], &variable))
		return NULL;
	name = profile_string(profile, variable.name);
	g_free(variable.name);
	return name;
}

static enum seen seen_running(const struct raw_stack *stack, enum seen otherwise)
{
	const struct frame *frames = stacks_frames(stack);
	struct space *space = stacks_space(stack);

	for (size_t i = 0, looked = 0; space && i < stacks_depth(stack) && looked < RETRY_FRAMES;
	     i++) {
		enum loop loop = frames[i].inlined ? LOOP_NONE
						   : space_find_loop(space, &frames[i], !looked++);

		if (loop == LOOP_RETRIES)
			return SEEN_RETRYING;
		if (loop != LOOP_NONE && looked == 1)
			return loop == LOOP_FOR_LOCK ? SEEN_SPINNING_LOCK : SEEN_SPINNING;
	}
	return otherwise;
}

/* The sleep is in a library, and the loop around it in the first function outside that. */
static bool polls_lock(const struct raw_stack *stack)
{
	const struct frame *frames = stacks_frames(stack);

	for (size_t i = 1; stacks_space(stack) && i < stacks_depth(stack); i++)
		if (!frames[i].inlined && g_strcmp0(frames[i].module, frames[0].module) != 0)
			return space_find_loop(stacks_space(stack), &frames[i], false) ==
			       LOOP_FOR_LOCK;
	return false;
}

/* A nap whose stack could not be read is taken to be like the thread's last at that depth. */
static uint64_t stack_id_of(struct count *count, const struct thread_snapshot *snapshot)
{
	struct catalog *catalog = count->resolver->catalog;
	uint64_t id = scan_census_stack(count->scan, catalog, snapshot);
	struct known_nap *nap;

	if (!snapshot->cursor.sp || !census_is_nap(count->scan->census, snapshot))
		return id;
	if (g_hash_table_size(count->naps) >= MOST_NAPS)
		g_hash_table_remove_all(count->naps);
	nap = by_id_get(
		count->naps,
		hash_mix(hash_mix(snapshot->thread, snapshot->cursor.frame), snapshot->cursor.sp),
		sizeof(*nap));
	if (catalog_stack(catalog, id))
		nap->stack_id = id;
	return nap->stack_id;
}

static void add_thread(struct count *count, const struct thread_snapshot *snapshot, bool is_at_lock)
{
	const struct census *census = count->scan->census;
	struct resolver *resolver = count->resolver;
	uint64_t stack_id = stack_id_of(count, snapshot);
	const struct raw_stack *stack = resolver_raw_stack(resolver, stack_id);
	const struct channel *channel = NULL;
	struct census_row row = {
		.thread = resolver_thread(resolver, snapshot->thread),
		.stack = resolver_stack(resolver, stack ? stack_id : 0, 0),
		.seen = SEEN_DISK,
		.time_ns = census->weight_ns * census->stride,
	};

	if (is_at_lock || wait_has(snapshot->wait_flags, TRAIT_KERNEL))
		row.seen = SEEN_LOCK;
	else if (snapshot->state == TASK_IS_SLEEPING)
		row.seen = census_read_call(census, snapshot, &channel);
	else if (snapshot->state <= TASK_IS_RUNNABLE && snapshot->call_number == SYS_sched_yield)
		row.seen = SEEN_SPINNING;
	else if (snapshot->state <= TASK_IS_RUNNABLE)
		row.seen = seen_running(stack, snapshot->state == TASK_IS_RUNNING ? SEEN_RUNNING
										  : SEEN_PREEMPTED);
	/* A census takes a CPU, so a poller whose nap has ended is often found waiting for one. */
	if (row.seen != SEEN_LOCK && census_is_nap(census, snapshot) && polls_lock(stack))
		row.seen = SEEN_POLLING_LOCK;
	if (row.seen == SEEN_CLIENT)
		g_hash_table_add(count->being_read, GSIZE_TO_POINTER(channel->id));
	if (snapshot->state > TASK_IS_RUNNABLE && snapshot->since_ns)
		row.longest_ns = snapshot->taken_ns - MIN(snapshot->since_ns, snapshot->taken_ns);
	row.address = row.seen == SEEN_FUTEX ? variable_of(resolver->profile, stack, snapshot)
					     : census_rows_address(resolver->profile, channel);
	profile_add_row(resolver->profile, &census_rows, NULL, &row);
}

static void add_socket_row(struct count *count, const struct channel *channel, enum seen seen,
			   uint64_t age_ns)
{
	const struct thread_snapshot *any =
		g_hash_table_lookup(count->threads, GUINT_TO_POINTER(channel->pid));
	struct resolver *resolver = count->resolver;
	struct census_row row = {
		.thread = resolver_thread(resolver, any ? any->thread : 0),
		.stack = resolver_stack(resolver, 0, 0),
		.seen = seen,
		.address = seen <= SEEN_ANSWERING ? NULL
						  : census_rows_address(resolver->profile, channel),
		.time_ns = count->scan->census->weight_ns *
			   (seen == SEEN_BACKLOG ? channel->unread : 1),
		.longest_ns = age_ns,
	};

	profile_add_row(resolver->profile, &census_rows, NULL, &row);
}

/* Returns SEEN_OTHER if nothing is waiting in it. */
static enum seen seen_in(const struct count *count, const struct channel *channel)
{
	if (channel->role == CHANNEL_LISTENS)
		return channel->unread ? SEEN_BACKLOG : SEEN_OTHER;
	if (channel->role == CHANNEL_CONNECTED)
		return channel->last_sender == SENDER_SELF ? SEEN_AWAITED : SEEN_OTHER;
	if (channel->role == CHANNEL_PAIRED ||
	    g_hash_table_contains(count->being_read, GSIZE_TO_POINTER(channel->id)))
		return SEEN_OTHER;
	/* A server may leave the end of a request unread until it has answered. */
	if (channel->unread && (channel->sent_bytes || channel->unread >= channel->received_bytes))
		return SEEN_UNREAD;
	if (channel->last_sender == SENDER_UNKNOWN)
		return SEEN_UNCLEAR;
	return channel->last_sender == SENDER_PEER ? SEEN_UNANSWERED : SEEN_OTHER;
}

/* Many programs listen on a Unix socket only to be managed, or debugged. */
static bool shows_server(const struct channel *channel)
{
	return channel->role == CHANNEL_ACCEPTED ||
	       (channel->role == CHANNEL_LISTENS &&
		(channel->family != CHANNEL_UNIX || channel->unread));
}

static bool has_moved(const struct known_socket *before, const struct channel *now)
{
	if (!before || now->role == CHANNEL_CONNECTED)
		return false;
	/* That a request has come on a quiet connection shows nothing of the server. */
	return before->last.sent_bytes != now->sent_bytes ||
	       (before->last.first_id != now->first_id &&
		(before->last.first_id || now->role == CHANNEL_LISTENS));
}

static void remember(struct known_socket *now, const struct known_socket *before,
		     const struct channel *channel, uint64_t time_ns)
{
	int64_t newly_read_bytes;

	now->last = *channel;
	now->since_ns = time_ns;
	if (!before || before->last.first_id != channel->first_id ||
	    before->last.sent_bytes != channel->sent_bytes)
		return;
	if (before->last.unread <= channel->unread)
		now->since_ns = before->since_ns;
	newly_read_bytes =
		(int64_t)(channel->received_bytes - before->last.received_bytes - channel->unread);
	now->is_stream = before->is_stream || newly_read_bytes > 0;
	now->is_kept_up = newly_read_bytes >= 0;
}

static void add_sockets(struct count *count, struct census_memory *memory)
{
	g_autoptr(GHashTable) before = memory->sockets;
	uint64_t time_ns = count->scan->time_ns;
	uint32_t serving_pid = 0;

	memory->sockets = by_id_create();
	FOR_EACH (const struct channel, channel, count->scan->census->channels) {
		const struct known_socket *earlier = g_hash_table_lookup(before, &channel->id);
		enum seen seen = seen_in(count, channel);
		struct known_socket *known;

		if (channel->pid != serving_pid && shows_server(channel)) {
			add_socket_row(count, channel, SEEN_SERVING, 0);
			serving_pid = channel->pid;
		}
		if (has_moved(earlier, channel))
			add_socket_row(count, channel, SEEN_ANSWERING, 0);
		if (seen == SEEN_OTHER || g_hash_table_contains(memory->sockets, &channel->id))
			continue;
		known = by_id_get(memory->sockets, channel->id, sizeof(*known));
		remember(known, earlier, channel, time_ns);
		if (known->is_stream &&
		    (seen == SEEN_UNANSWERED || (seen == SEEN_UNREAD && known->is_kept_up)))
			continue;
		/* A Unix socket keeps no times. */
		add_socket_row(count, channel, seen,
			       channel->family == CHANNEL_UNIX || seen == SEEN_AWAITED
				       ? time_ns - known->since_ns
				       : channel_ticks_ns(channel->quiet_ticks));
	}
}

void census_rows_add(struct census_memory *memory, struct resolver *resolver,
		     const struct scan *scan, GHashTable *at_locks)
{
	g_autoptr(GHashTable) being_read = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) threads = g_hash_table_new(NULL, NULL);
	struct count count = { resolver, scan, memory->naps, being_read, threads };

	FOR_EACH (struct thread_snapshot, snapshot, scan->snapshots) {
		void *pid = GUINT_TO_POINTER(snapshot->pid);

		if (snapshot->tid == snapshot->pid || !g_hash_table_contains(threads, pid))
			g_hash_table_insert(threads, pid, snapshot);
		if (census_includes(scan->census, snapshot) && snapshot->state != TASK_IS_STOPPED)
			add_thread(&count, snapshot, g_hash_table_contains(at_locks, snapshot));
	}
	if (!scan->census->lacks_channels)
		add_sockets(&count, memory);
}
