/* Plays recordings back as one series of slices. */
#pragma once

#include "base/clock_time.h"
#include "profile/profile.h"

/*
 * Each end counts from the first slice that the files have of each trace, unless it is a time of
 * day. That is one moment for all traces: the one nearest to what they cover.
 */
struct window {
	uint64_t from_ns;
	uint64_t to_ns; /* 0: the end */
	struct clock_time from_time;
	struct clock_time to_time;
};

struct replay;

/*
 * The paths must outlive it. If they are of more than one trace, locks are told
 * apart by layer, type and name alone, and have no process and no address.
 */
struct replay *replay_open(const char *const *paths, guint count, struct window window,
			   GError **error);
void replay_destroy(struct replay *replay);
typedef struct replay replay_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(replay_t, replay_destroy)

enum mode replay_mode(const struct replay *replay);

/*
 * The next slice in the window, which the caller destroys; NULL after the last, or with an error.
 * There is at least one. They come trace by trace, each in order of time.
 */
struct profile *replay_next(struct replay *replay, GError **error);
/* Where the slice that replay_next() has just given begins, counted as a window is. */
uint64_t replay_offset_ns(const struct replay *replay);
void replay_rewind(struct replay *replay);
