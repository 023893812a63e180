/*
 * The processes that one walk has come to, and what each of their threads is doing. A target's are
 * taken from the census's scan. Any other process is glanced at, which neither stops nor hooks it.
 */
#pragma once

#include "resolve/hangs/owners.h"

struct peer;

struct actor {
	struct peer *peer;
	struct thread_snapshot snapshot;
	enum seen seen;
	const struct channel *channel; /* the one that it waits on, or NULL */
	const struct stuck *stuck;     /* if it waits for a lock, or joins a thread */
	uint64_t age_ns;	       /* of its wait */
};

struct peer {
	uint32_t pid;
	bool is_target;
	const char *name;
	const struct scan *scan; /* with a census */
	GArray *actors;		 /* empty if the process is gone; the first thread comes first */
	uint32_t thread_count;	 /* which is more than that, if there are very many */
	GPtrArray *channels;	 /* of const struct channel */

	/* Private. */
	struct scan *own_scan;
	GArray *own_stuck;
};

struct peers {
	struct resolver *resolver;
	struct capture *capture;
	GHashTable *by_pid;
	uint32_t outsider_count;
	uint32_t copy_count; /* of their stacks */
	uint64_t glance_ns;  /* the CPU time of the glances, without that of reading symbols */
};

/* It begins with the scan's processes. `stuck` is what owners_find() gave for that. */
struct peers peers_create(struct resolver *resolver, struct capture *capture,
			  const struct scan *scan, const GArray *stuck);
void peers_clear(struct peers *peers);

/* Returns NULL if the walk has been to too many processes. */
struct peer *peers_find(struct peers *peers, uint32_t pid);
struct actor *peer_find_actor(const struct peer *peer, uint32_t tid);

/* These add to the resolver's profile. */
const struct thread *actor_thread(struct peers *peers, struct actor *actor);
const struct stack *actor_stack(struct peers *peers, const struct actor *actor);

/* Returns whether one of its threads is in a call on this channel. */
bool peer_waits_on(const struct peer *peer, const struct channel *channel);
bool peer_polls(const struct peer *peer);
/*
 * Returns the connection of a process that has one thread and one client, and no others; or NULL.
 */
const struct channel *peer_only_client(const struct peer *peer);
/* Returns whether this is a client's connection, and may have a request that is not answered. */
bool peer_is_serving(const struct peer *peer, const struct channel *channel);
