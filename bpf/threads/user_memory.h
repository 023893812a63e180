/*
 * Reads the current task's memory, a buffer at a time. The caller gets its buffer from
 * user_buffer(). No read takes a page fault, so memory that is not present reads as zeros.
 */
#pragma once

#include "bpf/threads/thread.h"

/* A stack is read in order, but a pointer leads to a few fields. */
#define STACK_REACH_BYTES BUFFER_BYTES
#define OBJECT_REACH_BYTES 96

/* This must come before the first read, as the buffer may hold anything. */
static __always_inline void user_begin_reading(struct work *work, __u64 reach_bytes)
{
	work->buffer_bytes = 0;
	work->reach_bytes = reach_bytes;
}

/* Returns the word at this address, or 0 if it cannot be read or is not aligned. */
__u64 user_read_word(struct work *work, struct user_buffer *buffer, __u64 address);

struct reader {
	struct work *work;
	struct user_buffer *buffer;
};

/* This is a rule_reader, whose `memory` is a struct reader. */
static __always_inline __u64 read_user_word(void *memory, __u64 address)
{
	const struct reader *reader = memory;

	return user_read_word(reader->work, reader->buffer, address);
}

/* Reads one word at any alignment, or 0 if it cannot. The buffered words stay as they are. */
static __always_inline __u64 user_read_single(struct user_buffer *buffer, __u64 address)
{
	bpf_probe_read_user(&buffer->single, sizeof(buffer->single), (const void *)address);
	return buffer->single;
}
