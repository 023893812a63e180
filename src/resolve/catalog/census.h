/*
 * What a scan gathers besides, when it serves as a census (profile/census.h): the processes' pipes
 * and sockets, and which of those each sleeper waits for.
 */
#pragma once

#include "capture/capture.h"
#include "profile/census.h"

struct census {
	uint64_t weight_ns; /* the time that it stands for */
	uint32_t stride;    /* it includes one thread in this many, and always the same ones */
	GArray *channels;   /* of struct channel, sorted by pid and fd */
	GArray *queued; /* likewise: those with CHANNEL_QUEUED, which are not among the others */
	bool lacks_channels;

	/* Private. */
	GHashTable *polled; /* by sleep_id: the struct pollfd that a poll is for, if only one is */
};

/* It lacks the channels if a process has `most_channels` or more. */
struct census *census_take(struct capture *capture, const GArray *snapshots, uint64_t weight_ns,
			   guint most_channels);
void census_destroy(struct census *census);

/* `census` may be NULL. */
static inline bool census_includes(const struct census *census,
				   const struct thread_snapshot *snapshot)
{
	return census && snapshot->counted && !snapshot->exited && snapshot->tid &&
	       hash_mix(0, snapshot->tid) % census->stride == 0;
}

/* Returns what a thread that sleeps in a system call waits for, and its channel or NULL. */
enum seen census_read_call(const struct census *census, const struct thread_snapshot *sleeper,
			   const struct channel **channel);
/* Whether that is a timer. The thread may have been woken already. */
bool census_is_nap(const struct census *census, const struct thread_snapshot *sleeper);
/* Like census_read_call(), for a task that waits until a descriptor can be read, or written. */
enum seen census_read_descriptor(const struct census *census, uint32_t pid, uint32_t fd,
				 bool is_write, const struct channel **channel);
/* Returns the address of its other end, or a listener's own, to be freed; or NULL. */
char *channel_format_address(const struct channel *channel);
/* Converts one of a channel's times. */
uint64_t channel_ticks_ns(uint32_t ticks);
