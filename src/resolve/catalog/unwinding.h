/*
 * Makes stacks of the kernel side's records and of copies, and teaches it what that took. Frames
 * of Python and Java are named at once, as their names lie in memory that will not last.
 */
#pragma once

#include "resolve/catalog/catalog.h"

/* A RECORD_KERNEL_STACK, a RECORD_USER_STACK or a RECORD_COPY. One that is known is passed over. */
void unwinding_add_record(struct catalog *catalog, const struct record_header *record,
			  size_t size_bytes);
/* The stack of a thread that was off the CPU, under the id `sleep_id`. `script` may be NULL. */
void unwinding_add_peek(struct catalog *catalog, const struct thread_snapshot *snapshot,
			uint64_t time_ns, const struct stack_copy *copy,
			const struct script *script);
