/* Follows each lock's waiting, or each reason's time, over a trace of any length. */
#pragma once

#include "analysis/moment.h"
#include "analysis/report.h"

/* With more steps than this, each two become one. */
#define TREND_STEPS 128

/* It counts what a report with the view would. The view must outlive it. */
struct trend;

struct trend *trend_create(const struct view_options *view, uint64_t least_step_ns);
void trend_destroy(struct trend *trend);
typedef struct trend trend_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(trend_t, trend_destroy)

/* Slices come in order of time. A trend of NULL ignores them. */
void trend_add(struct trend *trend, const struct profile *slice);

uint32_t trend_length(const struct trend *trend);
/* These have an element for each step. */
const uint64_t *trend_durations_ns(const struct trend *trend);
/* For a lock's key or a reason. Of very many locks, the smallest are forgotten, or begin late. */
const uint64_t *trend_times_ns(const struct trend *trend, const char *key);

const struct moment *trend_moment(const struct trend *trend, uint32_t step);
/*
 * Finds one of the view's longest waits, to tell when it began: a profile that is merged from
 * several traces no longer knows. Returns NULL if it was not kept.
 */
const struct moment_wait *trend_find_wait(const struct trend *trend, const struct long_wait *wait);

/* The length of slices that suits a trace of this duration, which is 0 if it is not known. */
uint64_t trend_interval_ns(uint64_t duration_ns);
