/* Keeps the ring from overflowing while its reader is busy, by moving its records to the heap. */
#pragma once

#include <stddef.h>

#include "bpf/abi.h"

struct backlog;

/*
 * Starts a thread that calls `consume` every few milliseconds, which is to pass each record to
 * backlog_add(). `control` is told how much of a ring of `ring_bytes` the stack copies would fill.
 */
void backlog_start(struct backlog **backlog, struct control *control, size_t ring_bytes,
		   void (*consume)(void *context), void *context);
/* Returns a negative errno once the backlog is full. The record is kept all the same. */
int backlog_add(struct backlog *backlog, const void *record, size_t size_bytes);
/* Ends the thread, sets `*backlog` to NULL, and hands over the records in their order. */
void backlog_finish(struct backlog **backlog,
		    int (*handle)(void *context, void *record, size_t size_bytes));
