/*
 * The locks that have time series of their own: at most so many, and the hottest. Families, and
 * what blocks jobs without being a lock, each have such a table too.
 *
 * A series is a set of labels, so it outlives processes and addresses. When all places are taken, a
 * much hotter lock takes that of the coldest, at most once a second, which bounds the churn that
 * Prometheus sees. One that returns within an hour goes on from its former counts: no counter is
 * ever seen to go backwards.
 */
#pragma once

#include "analysis/report.h"

enum series_subject {
	SERIES_OF_LOCKS,
	SERIES_OF_FAMILIES, /* a member is counted under the name of its family */
	SERIES_OF_BLOCKED,
};

struct lock_series {
	char *labels;
	enum layer layer;
	uint64_t wait_ns;
	uint64_t estimated_ns;
	uint64_t contended;
	bool inferred; /* in the latest slice in which it was waited for */
	double heat;   /* threads waiting, on average over about the last minute */
};

struct series_table {
	GHashTable *listed; /* of struct lock_series, by labels */
	uint64_t unlisted_ns[LAYER_COUNT];
	uint64_t evictions;

	/* Private. */
	uint32_t limit;
	enum series_subject subject;
	GHashTable *retired;
	GQueue retirements; /* the labels of the latest evictions, oldest first */
	uint64_t credit_ns; /* traced time that has not been spent on evictions */
};

struct series_table *series_table_create(uint32_t limit, enum series_subject subject);
void series_table_destroy(struct series_table *series_table);
/* The report is of one slice, and lists all of its locks. */
void series_table_add(struct series_table *series_table, const struct report *report);
