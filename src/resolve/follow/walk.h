/*
 * One walk from the targets' waits to whoever must act for them, and on from there. It writes the
 * rows of profile/steps.h. walk.c keeps the steps, and the other files of this room find who comes
 * next.
 */
#pragma once

#include "resolve/follow/ends.h"
#include "resolve/follow/peers.h"

/* One wait in a step: a thread's or, with `connection`, one that its event loop has pending. */
struct member {
	struct actor *actor;
	enum link link;
	bool is_timely;
	const struct channel *connection;
};

struct walk_step {
	uint32_t id;
	const struct walk_step *before; /* or NULL */
	uint32_t depth;
	enum seen seen;
	GArray *members;
	bool holds_target_up; /* else a deadlock here is no concern of the targets' */
};

struct walk {
	struct peers peers;
	struct ends *ends;
	bool may_leave_targets;
	uint64_t weight_ns; /* the time that it stands for */
	GPtrArray *steps;   /* in the order in which they are to be followed */
	GArray *sure_waits; /* of struct stuck: those that only one thread can end */
	GHashTable *met;    /* a set of hashes, each of a step and a member */
};

/* `before` is NULL for a target's own wait. A member that the step has already is passed over. */
void walk_add(struct walk *walk, const struct walk_step *before, struct member member);
/* Adds a row that has no step after it. `pid` may be 0. */
void walk_add_end(struct walk *walk, const struct walk_step *before, enum link link, uint32_t pid,
		  enum seen seen);
/* Returns the process, or else NULL, in which case a row may say why. */
struct peer *walk_enter(struct walk *walk, const struct walk_step *from, uint32_t pid);
/* Notes that only `next` can end the wait of `waiter`, which is for `object`. */
void walk_add_sure_wait(struct walk *walk, const struct walk_step *step, struct actor *waiter,
			struct actor *next, struct object *object);

/* The channel that a member waits on, or NULL. */
static inline const struct channel *member_channel(const struct member *member)
{
	return member->connection ?: member->actor->channel;
}

/* Returns how long a request has waited on this connection of the peer's, at least. */
uint64_t walk_request_age_ns(const struct peer *peer, const struct channel *connection);
