/*
 * Adds stacks to the catalog, from the kernel side's records and from copies of stack memory.
 * Frames of Python and Java are named at once, as their names lie in memory that will not last.
 */
#pragma once

#include "resolve/catalog/catalog.h"

/* A RECORD_KERNEL_STACK, a RECORD_USER_STACK or a RECORD_COPY. One that is known is passed over. */
void unwinding_add_record(struct catalog *catalog, const struct record_header *record,
			  size_t size_bytes);
/* Adds the stack that a scan copied, under the snapshot's `sleep_id`. `script` may be NULL. */
void unwinding_add_peek(struct catalog *catalog, const struct thread_snapshot *snapshot,
			uint64_t time_ns, const struct stack_copy *copy,
			const struct script *script);
