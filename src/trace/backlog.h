/*
 * What has been collected and not yet turned into rows: a queue of batches of records, from one
 * thread that writes to one that reads. It takes no lock, so neither can hold up the other.
 */
#pragma once

#include "resolve/catalog/scan.h"

/* The end of a slice. */
struct edge {
	uint64_t time_ns;
	uint64_t switched_on_ns; /* see capture_switched_on_ns() */
	struct lost lost;	 /* since the beginning */
	uint32_t thread_count;	 /* likewise */
	uint64_t unhooked_ns;	 /* likewise */
	bool is_last;
	bool is_cut; /* it was asked for, and need not lie on the grid */
	/* All ids are announced anew from here on, so those that are not may be forgotten. */
	bool renews_ids;
};

struct batch {
	uint64_t time_ns;  /* no later batch has a record from before about this time */
	struct scan *scan; /* or NULL */
	struct edge *edge; /* or NULL; it comes after the records, and with a scan */

	/* Private. */
	GByteArray *records; /* each is a uint64_t with its size, then itself, padded to that */
	size_t size_bytes;
	size_t copy_bytes;
	struct batch *next;
};

/* How many eighths of the backlog may be in use for a record to be let in. */
enum priority {
	PRIORITY_EVENT = 6,	/* a long wait, or a sum that lost its place in the tables */
	PRIORITY_DETAIL = 7,	/* a user stack, or a sum that kept its place */
	PRIORITY_ESSENTIAL = 8, /* what other ids stand for */
	PRIORITY_TOTAL = 1024,	/* sums whose number has a bound of its own */
};

struct backlog;

struct backlog *backlog_create(size_t most_bytes, GError **error);
void backlog_destroy(struct backlog *backlog);

/* ---- For the writer ---- */

bool backlog_has_room(const struct backlog *backlog, enum priority priority);
/* Adds a record to the open batch. False if there is no room for it. */
bool backlog_add(struct backlog *backlog, enum priority priority,
		 const struct record_header *record, size_t size_bytes);
/* Hands over the open batch, unless it is empty. Takes `scan` and `edge`, which may be NULL. */
void backlog_publish(struct backlog *backlog, uint64_t time_ns, struct scan *scan,
		     struct edge *edge);
/* Of the stack copies among the records. */
size_t backlog_copy_bytes(const struct backlog *backlog);

/* ---- For the reader ---- */

/* Readable while a batch waits. */
int backlog_fd(const struct backlog *backlog);
/* The oldest batch, or NULL. It lasts, and takes up room, until backlog_release(). */
const struct batch *backlog_take(struct backlog *backlog);
void backlog_release(struct backlog *backlog);
void batch_visit(const struct batch *batch, record_handler handle, void *context);
/* Shows each stack copy early, once, unless its batch has been taken by then. */
void backlog_preview_copies(struct backlog *backlog, record_handler handle, void *context);

/* ---- For both ---- */

/* Those published and not yet released. */
uint32_t backlog_count_edges(const struct backlog *backlog);
