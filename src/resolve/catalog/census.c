/*
 * A sleep is told by its system call. One for a descriptor is told by the channel behind that, and
 * by which end has sent last. Libraries that have timeouts poll one descriptor before they read or
 * write it, so such a poll counts as that read or write.
 */
#include "resolve/catalog/census.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/each.h"
#include "target/peek.h"

/* These bound the work of one census. */
#define MOST_THREADS 256
#define MOST_PROCESSES 256
/* A library may poll a descriptor or two of its own beside the connection, to be interrupted. */
#define MOST_POLLED 3

/* arm64 has only the newer forms of these calls. */
#ifndef SYS_poll
#define SYS_poll (-2)
#define SYS_select (-3)
#define SYS_epoll_wait (-4)
#define SYS_pause (-5)
#endif

static int compare_channels(const void *left, const void *right)
{
	const struct channel *a = left, *b = right;

	return a->pid != b->pid ? ascending(a->pid, b->pid) : ascending(a->fd, b->fd);
}

static const struct channel *find_channel(const struct census *census, uint32_t pid, uint64_t fd)
{
	struct channel key = { .pid = pid, .fd = fd };
	guint at;

	return g_array_binary_search(census->channels, &key, compare_channels, &at)
		       ? &g_array_index(census->channels, struct channel, at)
		       : NULL;
}

static bool is_in_poll(const struct thread_snapshot *sleeper)
{
	return sleeper->call_number == SYS_poll || sleeper->call_number == SYS_ppoll;
}

static void read_polled(struct census *census, const struct thread_snapshot *sleeper)
{
	uint32_t count = sleeper->call_arguments[1], connections = 0;
	struct pollfd fds[MOST_POLLED], *chosen = fds;

	if (!count || count > MOST_POLLED ||
	    !peek_memory(sleeper->tid, sleeper->call_arguments[0], fds, count * sizeof(*fds)))
		return;
	for (uint32_t i = 0; i < count; i++) {
		const struct channel *channel = find_channel(census, sleeper->pid, fds[i].fd);

		if (channel && channel->role != CHANNEL_PAIRED) {
			connections++;
			chosen = &fds[i];
		}
	}
	if (count == 1 || connections == 1)
		g_hash_table_insert(census->polled, GSIZE_TO_POINTER(sleeper->sleep_id),
				    g_memdup2(chosen, sizeof(*chosen)));
}

static bool list_channels_of(struct census *census, struct capture *capture, uint32_t pid,
			     guint most)
{
	g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct channel));
	bool is_whole = capture_list_channels(capture, pid, all, most) && all->len < most;

	FOR_EACH (const struct channel, channel, all)
		g_array_append_vals(channel->role == CHANNEL_QUEUED ? census->queued
								    : census->channels,
				    channel, 1);
	return is_whole;
}

static void list_channels(struct census *census, struct capture *capture, const GArray *snapshots,
			  guint most)
{
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);

	FOR_EACH (const struct thread_snapshot, snapshot, snapshots)
		if (snapshot->counted && snapshot->pid && !snapshot->exited &&
		    g_hash_table_add(pids, GUINT_TO_POINTER(snapshot->pid)))
			census->lacks_channels |=
				g_hash_table_size(pids) > MOST_PROCESSES ||
				!list_channels_of(census, capture, snapshot->pid, most);
	g_array_sort(census->channels, compare_channels);
}

struct census *census_take(struct capture *capture, const GArray *snapshots, uint64_t weight_ns,
			   guint most_channels)
{
	struct census *census = g_new(struct census, 1);

	*census = (struct census){
		.weight_ns = weight_ns,
		.stride = 1U << (g_bit_storage(snapshots->len / MOST_THREADS * 2 + 1) - 1),
		.channels = g_array_new(false, false, sizeof(struct channel)),
		.queued = g_array_new(false, false, sizeof(struct channel)),
		.polled = g_hash_table_new_full(NULL, NULL, NULL, g_free),
	};
	list_channels(census, capture, snapshots, most_channels);
	FOR_EACH (const struct thread_snapshot, snapshot, snapshots)
		if (census_includes(census, snapshot) && snapshot->state == TASK_IS_SLEEPING &&
		    is_in_poll(snapshot))
			read_polled(census, snapshot);
	return census;
}

void census_destroy(struct census *census)
{
	g_array_unref(census->channels);
	g_array_unref(census->queued);
	g_hash_table_unref(census->polled);
	g_free(census);
}

static enum seen seen_reading(const struct channel *channel)
{
	if (!channel || channel->fd == STDIN_FILENO || channel->family == CHANNEL_DATAGRAM)
		return SEEN_EVENT;
	if (channel->role == CHANNEL_LISTENS)
		return SEEN_ACCEPT;
	if (channel->role == CHANNEL_ACCEPTED)
		return SEEN_CLIENT;
	return channel->role == CHANNEL_CONNECTED && channel->last_sender != SENDER_PEER
		       ? SEEN_REPLY
		       : SEEN_INPUT;
}

static enum seen seen_writing(const struct channel *channel)
{
	return channel && channel->role == CHANNEL_CONNECTED && channel->family != CHANNEL_UNIX &&
			       !channel->sent_bytes
		       ? SEEN_REPLY
		       : SEEN_FULL;
}

enum seen census_read_descriptor(const struct census *census, uint32_t pid, uint32_t fd,
				 bool is_write, const struct channel **channel)
{
	*channel = find_channel(census, pid, fd);
	return is_write ? seen_writing(*channel) : seen_reading(*channel);
}

static enum seen seen_polling(const struct census *census, const struct thread_snapshot *sleeper,
			      const struct channel **channel)
{
	const struct pollfd *polled =
		g_hash_table_lookup(census->polled, GSIZE_TO_POINTER(sleeper->sleep_id));

	*channel = polled ? find_channel(census, sleeper->pid, polled->fd) : NULL;
	if (!*channel)
		return (uint32_t)sleeper->call_arguments[1] ? SEEN_POLL : SEEN_TIMER;
	return polled->events & POLLOUT ? seen_writing(*channel) : seen_reading(*channel);
}

static enum seen seen_with_descriptor(const struct thread_snapshot *sleeper,
				      const struct channel *channel)
{
	switch (sleeper->call_number) {
	case SYS_read:
	case SYS_readv:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
		return seen_reading(channel);
	case SYS_write:
	case SYS_writev:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendfile:
		return SEEN_FULL;
	case SYS_connect:
		return SEEN_REPLY;
	default:
		return SEEN_OTHER;
	}
}

enum seen census_read_call(const struct census *census, const struct thread_snapshot *sleeper,
			   const struct channel **channel)
{
	enum seen seen;

	*channel = NULL;
	/* A kernel thread has no user stack, and makes no system call. */
	if (sleeper->call_number < 0 && !sleeper->cursor.sp && !sleeper->wait_flags)
		return SEEN_EVENT;
	switch (sleeper->call_number) {
	case SYS_futex:
		return SEEN_FUTEX;
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
		return SEEN_TIMER;
	case SYS_wait4:
	case SYS_waitid:
		return SEEN_CHILD;
	case SYS_accept:
	case SYS_accept4:
		return SEEN_ACCEPT;
	case SYS_select:
	case SYS_pselect6:
		return (uint32_t)sleeper->call_arguments[0] ? SEEN_POLL : SEEN_TIMER;
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
	case SYS_io_uring_enter:
		return SEEN_POLL;
	case SYS_poll:
	case SYS_ppoll:
		return seen_polling(census, sleeper, channel);
	case SYS_pause:
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
	case SYS_io_getevents:
	case SYS_msgrcv:
	case SYS_mq_timedreceive:
		return SEEN_EVENT;
	case SYS_msgsnd:
	case SYS_mq_timedsend:
		return SEEN_FULL;
	default:
		*channel = find_channel(census, sleeper->pid, sleeper->call_arguments[0]);
		seen = seen_with_descriptor(sleeper, *channel);
		if (seen == SEEN_OTHER)
			*channel = NULL;
		return seen == SEEN_OTHER && sleeper->wait_flags ? SEEN_FUTEX : seen;
	}
}

bool census_is_nap(const struct census *census, const struct thread_snapshot *sleeper)
{
	const struct channel *channel;

	return census_read_call(census, sleeper, &channel) == SEEN_TIMER;
}

char *channel_format_address(const struct channel *channel)
{
	char ip[INET6_ADDRSTRLEN];
	bool is_mapped;

	if (channel->role == CHANNEL_PAIRED)
		return NULL;
	if (channel->family == CHANNEL_UNIX)
		return *channel->address ? g_strdup(channel->address) : NULL;
	inet_ntop(channel->family == CHANNEL_IPV4 ? AF_INET : AF_INET6, channel->address, ip,
		  sizeof(ip));
	is_mapped = g_str_has_prefix(ip, "::ffff:") && strchr(ip, '.');
	return channel->family == CHANNEL_IPV4 || is_mapped
		       ? g_strdup_printf("%s:%u", ip + (is_mapped ? strlen("::ffff:") : 0),
					 channel->port)
		       : g_strdup_printf("[%s]:%u", ip, channel->port);
}

uint64_t channel_ticks_ns(uint32_t ticks)
{
	struct timespec tick;

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return (uint64_t)ticks * tick.tv_nsec;
}
