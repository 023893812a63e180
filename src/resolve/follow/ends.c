/*
 * A search lists the channels of every process once, and keeps only which process had which
 * connection and which listener. A later connection is looked for in the processes that have served
 * its address, and then in those that are new. Only after that is there another search.
 */
#include "resolve/follow/ends.h"

#include <netinet/in.h>

#include "base/ids.h"
#include "base/kernel_clock.h"
#include "target/status.h"

/* A search goes on at the next walk, once it has taken this much CPU time in one. */
#define SEARCH_SLICE_NS 100000000
/* All is searched again at most this often, and more rarely for an address that was not found. */
#define BETWEEN_SEARCHES_NS 2000000000ULL
#define BETWEEN_VAIN_SEARCHES_NS 60000000000ULL
/* This bounds the memory of a search, to about 16 MB. */
#define MOST_REMEMBERED 200000

struct ends {
	struct capture *capture;
	uint64_t now_ns;

	/* These are of the last search. Each value of `holders` is an array of pids. */
	uint64_t search_ns;
	GHashTable *searched; /* a set of pids */
	GHashTable
		*holders;   /* by a connection, a listener's id, a port_key() or an address_key() */
	GHashTable *missed; /* a set of connections and address_key()s that it has not found */
	GHashTable *large;  /* a set of the pids that have too many channels */

	/* These are of the present walk. */
	GHashTable *listed; /* by pid: its channels */
	uint64_t cost_ns;
	bool has_searched;
	bool is_search_cut;
};

static GHashTable *create_table_of_arrays(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
}

struct ends *ends_create(struct capture *capture)
{
	struct ends *ends = g_new(struct ends, 1);

	*ends = (struct ends){ .capture = capture,
			       .searched = g_hash_table_new(NULL, NULL),
			       .holders = create_table_of_arrays(),
			       .missed = g_hash_table_new(NULL, NULL),
			       .large = g_hash_table_new(NULL, NULL),
			       .listed = create_table_of_arrays() };
	return ends;
}

void ends_destroy(struct ends *ends)
{
	g_hash_table_unref(ends->searched);
	g_hash_table_unref(ends->holders);
	g_hash_table_unref(ends->missed);
	g_hash_table_unref(ends->large);
	g_hash_table_unref(ends->listed);
	g_free(ends);
}

static void forget_search(struct ends *ends)
{
	g_hash_table_remove_all(ends->searched);
	g_hash_table_remove_all(ends->holders);
	g_hash_table_remove_all(ends->missed);
	g_hash_table_remove_all(ends->large);
	ends->search_ns = ends->now_ns;
	ends->has_searched = false;
}

void ends_begin_walk(struct ends *ends, uint64_t now_ns)
{
	g_hash_table_remove_all(ends->listed);
	ends->now_ns = now_ns;
	ends->cost_ns = 0;
	ends->has_searched = false;
	if (!ends->search_ns || now_ns - ends->search_ns > BETWEEN_VAIN_SEARCHES_NS)
		forget_search(ends);
}

static uint64_t port_key(const struct channel *channel)
{
	return hash_mix(1, channel->port);
}

static uint64_t address_key(const struct channel *channel)
{
	uint64_t key = hash_mix(channel->network, channel->port);

	for (size_t i = 0; i < sizeof(channel->address); i++)
		key = hash_mix(key, (unsigned char)channel->address[i]);
	return channel->role == CHANNEL_CONNECTED ? key : channel->connection;
}

static const GArray *holders_of(const struct ends *ends, uint64_t key)
{
	static const GArray none;

	return g_hash_table_lookup(ends->holders, GSIZE_TO_POINTER(key)) ?: &none;
}

static void remember(struct ends *ends, uint64_t key, uint32_t pid)
{
	GArray *pids = g_hash_table_lookup(ends->holders, GSIZE_TO_POINTER(key));

	if (!key || (!pids && g_hash_table_size(ends->holders) >= MOST_REMEMBERED))
		return;
	if (!pids)
		g_hash_table_insert(ends->holders, GSIZE_TO_POINTER(key), pids = ids_create());
	if (pids->len < WALK_MOST_PROCESSES && !ids_contain(pids, pid))
		g_array_append_val(pids, pid);
}

static GArray *read_channels(struct ends *ends, uint32_t pid)
{
	GArray *channels = g_array_new(false, false, sizeof(struct channel));

	if (!g_hash_table_contains(ends->large, GUINT_TO_POINTER(pid)))
		capture_list_channels(ends->capture, pid, channels, WALK_MOST_CHANNELS);
	if (channels->len >= WALK_MOST_CHANNELS)
		g_hash_table_add(ends->large, GUINT_TO_POINTER(pid));
	return channels;
}

static const GArray *channels_of(struct ends *ends, uint32_t pid)
{
	if (!g_hash_table_contains(ends->listed, GUINT_TO_POINTER(pid)))
		g_hash_table_insert(ends->listed, GUINT_TO_POINTER(pid), read_channels(ends, pid));
	return g_hash_table_lookup(ends->listed, GUINT_TO_POINTER(pid));
}

static void search_process(struct ends *ends, uint32_t pid)
{
	g_autoptr(GArray) channels = read_channels(ends, pid);

	FOR_EACH (const struct channel, channel, channels) {
		remember(ends, channel->connection, pid);
		if (channel->role == CHANNEL_LISTENS)
			remember(ends, channel->id, pid);
		if (channel->role == CHANNEL_LISTENS && channel->family != CHANNEL_UNIX)
			remember(ends, port_key(channel), pid);
	}
}

/* The newest come first, as the oldest are mostly the kernel's. */
static void search_new_processes(struct ends *ends)
{
	uint64_t until_ns = kernel_clock_thread_ns() + SEARCH_SLICE_NS;
	g_autoptr(GArray) pids = status_list_processes();

	ends->has_searched = true;
	ends->is_search_cut = false;
	for (guint i = pids->len; i-- && !ends->is_search_cut;) {
		uint32_t pid = g_array_index(pids, uint32_t, i);

		if (!g_hash_table_add(ends->searched, GUINT_TO_POINTER(pid)))
			continue;
		search_process(ends, pid);
		ends->is_search_cut = i && kernel_clock_thread_ns() > until_ns;
	}
}

/* The channel that is waited on. */
struct wanted {
	const struct channel *own;
	bool is_writing;
};

static bool is_other_end(struct wanted wanted, const struct channel *other)
{
	if (!other->connection || other->connection != wanted.own->connection)
		return false;
	if (other->family <= CHANNEL_DATAGRAM)
		return wanted.is_writing ? other->can_read : other->can_write;
	return other->id != wanted.own->id;
}

static bool is_loopback(const struct channel *channel)
{
	struct in6_addr ip;

	memcpy(&ip, channel->address, sizeof(ip));
	if (channel->family == CHANNEL_IPV6 && IN6_IS_ADDR_LOOPBACK(&ip))
		return true;
	return channel->family == CHANNEL_IPV4
		       ? ip.s6_addr[0] == IN_LOOPBACKNET
		       : IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[12] == IN_LOOPBACKNET;
}

/* Only the oldest connections in a backlog are listed, and one that does not fit is in none. */
static bool may_be_queued_at(struct wanted wanted, const struct channel *listener)
{
	const struct channel *own = wanted.own;

	if (listener->role != CHANNEL_LISTENS || own->role != CHANNEL_CONNECTED ||
	    own->received_bytes || listener->unread <= (own->connection ? CHANNELS_QUEUED : 0) ||
	    listener->port != own->port)
		return false;
	return (own->family != CHANNEL_UNIX && listener->network == own->network &&
		is_loopback(own)) ||
	       !memcmp(listener->address, own->address, sizeof(own->address));
}

static void collect(struct ends *ends, struct wanted wanted,
		    bool (*fits)(struct wanted wanted, const struct channel *other), GArray *found)
{
	const uint64_t keys[] = { wanted.own->connection, address_key(wanted.own),
				  port_key(wanted.own) };
	g_autoptr(GHashTable) met = g_hash_table_new(NULL, NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		FOR_EACH (const uint32_t, pid, holders_of(ends, keys[i])) {
			if (!g_hash_table_add(met, GUINT_TO_POINTER(*pid)))
				continue;
			FOR_EACH (const struct channel, other, channels_of(ends, *pid)) {
				if (fits(wanted, other)) {
					g_array_append_vals(found, other, 1);
					break;
				}
			}
		}
	}
}

/* The address's next connection may go to any process that shares a listener with this one. */
static void remember_servers(struct ends *ends, const struct channel *own, uint32_t pid)
{
	uint64_t key = address_key(own);

	if (ids_contain(holders_of(ends, key), pid))
		return;
	remember(ends, key, pid);
	FOR_EACH (const struct channel, listener, channels_of(ends, pid))
		if (listener->role == CHANNEL_LISTENS)
			FOR_EACH (const uint32_t, sibling, holders_of(ends, listener->id))
				remember(ends, key, *sibling);
}

/* A connection that is missed once may only have closed. */
static void explain_miss(struct ends *ends, const struct channel *own, struct found_ends *found)
{
	bool is_missed_again = !g_hash_table_add(ends->missed, GSIZE_TO_POINTER(own->id));
	const GArray *listeners = holders_of(ends, port_key(own));

	g_hash_table_add(ends->missed, GSIZE_TO_POINTER(address_key(own)));
	if (own->role == CHANNEL_CONNECTED)
		FOR_EACH (const uint32_t, pid, listeners)
			if (g_hash_table_contains(ends->large, GUINT_TO_POINTER(*pid)))
				found->large_pid = *pid;
	if (found->large_pid)
		found->end = LINK_TOO_LARGE;
	else if (ends->is_search_cut)
		found->end = LINK_UNSEARCHED;
	else if (is_missed_again ||
		 (own->role == CHANNEL_CONNECTED && own->port && !listeners->len))
		found->end = own->port && !is_loopback(own) ? LINK_REMOTE : LINK_NOT_FOUND;
}

static bool calls_for_new_search(const struct ends *ends, const struct channel *own)
{
	return ends->now_ns - ends->search_ns >= BETWEEN_SEARCHES_NS && !ends->is_search_cut &&
	       !holders_of(ends, address_key(own))->len &&
	       !g_hash_table_contains(ends->missed, GSIZE_TO_POINTER(address_key(own)));
}

struct found_ends ends_find(struct ends *ends, const struct channel *own, bool is_writing)
{
	struct found_ends found = { .channels = g_array_new(false, false, sizeof(struct channel)) };
	struct wanted wanted = { own, is_writing };
	uint64_t used_ns = kernel_clock_thread_ns();

	collect(ends, wanted, is_other_end, found.channels);
	if (!found.channels->len && calls_for_new_search(ends, own))
		forget_search(ends);
	/* Any new process may have inherited a pipe. */
	if (!ends->has_searched && (!found.channels->len || own->role == CHANNEL_PAIRED)) {
		search_new_processes(ends);
		g_array_set_size(found.channels, 0);
		collect(ends, wanted, is_other_end, found.channels);
	}
	if (!found.channels->len)
		collect(ends, wanted, may_be_queued_at, found.channels);
	if (!found.channels->len)
		explain_miss(ends, own, &found);
	FOR_EACH (const struct channel, other, found.channels)
		if (own->role == CHANNEL_CONNECTED)
			remember_servers(ends, own, other->pid);
	ends->cost_ns += kernel_clock_thread_ns() - used_ns;
	return found;
}

uint64_t ends_cost_ns(const struct ends *ends)
{
	return ends->cost_ns;
}
