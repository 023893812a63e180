/*
 * Makes stacks of the kernel side's records and of copies, and teaches it what that took. Frames
 * of Python and Java are named at once, as their names lie in memory that will not last.
 */
#pragma once

#include "resolve/catalog/catalog.h"

/* It owns none of these. */
struct unwinder {
	struct catalog *catalog;
	struct teacher teacher;
	uint32_t max_frames;
};

/* A RECORD_KERNEL_STACK, a RECORD_USER_STACK or a RECORD_COPY. One that is known is passed over. */
void unwinding_add_record(const struct unwinder *unwinder, const struct record_header *record,
			  size_t size_bytes);
/* The stack of a thread that was off the CPU, under the id `sleep_id`. `script` may be NULL. */
void unwinding_add_peek(const struct unwinder *unwinder, const struct thread_snapshot *snapshot,
			uint64_t time_ns, const struct stack_copy *copy,
			const struct script *script);
/* Gives the kernel side the layout of a virtual machine, which may be NULL, once that is known. */
void unwinding_teach_vm(struct teacher teacher, struct vm *vm, uint64_t salted_image);
