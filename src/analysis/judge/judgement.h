/*
 * The judgements that the rules for threads and for tasks give, and the thresholds that they share.
 */
#pragma once

#include "analysis/judge/sleeps.h"

/* Each number of threads or tasks is an average over the trace. */

/* More than this at one place are a crowd, and no single helper. */
#define CROWD 1.5
/* A client that gets its replies within this time is at work. A slower one may be a long poll. */
#define PROMPT_REPLY_NS 900000000
/* A job that sleeps for this long is held up, even if no other waits behind it. */
#define LONG_NAP_NS 200000000
/* Fewer than this count as none. */
#define NOBODY 0.1

static inline struct judgement idle(const char *reason)
{
	return (struct judgement){ STANDING_IDLE, .reason = reason };
}

static inline struct judgement for_work(const char *reason)
{
	return (struct judgement){ STANDING_IDLE, reason, .takes_work = true };
}

static inline struct judgement for_others(const char *reason)
{
	return (struct judgement){ STANDING_IDLE, reason, .follows = true };
}

static inline struct judgement unknown(const char *reason)
{
	return (struct judgement){ STANDING_UNKNOWN, .reason = reason };
}

static inline struct judgement blocked(const char *kind, const char *reason)
{
	return (struct judgement){ STANDING_BLOCKED, reason, .kind = kind };
}

static inline struct judgement pool(const char *kind, const char *reason)
{
	return (struct judgement){ STANDING_POOL, reason, .kind = kind };
}
