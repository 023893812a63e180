/* What the frames of a kernel stack say: which lock, and why a thread is blocked. */
#pragma once

#include "profile/profile.h"

/* Part of lockprof, or of the tracepoint that called it. */
bool kernel_frame_is_tracer(const char *function);
bool kernel_frame_is_lock(const char *function);
/* Part of a lock, the scheduler or the kernel's entry. */
bool kernel_frame_is_plumbing(const char *function);
/* Part of a wait queue: it wakes a thread for its caller. */
bool kernel_frame_passes_wakeup(const char *function);

/* These take frames leaf first. */
/* The name of a well-known lock that is taken here, or NULL. */
const char *kernel_frames_lock_name(const struct frame *frames, size_t count);
bool kernel_frames_are_readers(const struct frame *frames, size_t count);
bool kernel_frames_read_pipe(const struct frame *frames, size_t count);
/* How many of the frames are those of an interrupt, not of the task that it landed on. */
size_t kernel_frames_in_interrupt(const struct frame *frames, size_t count);
/* Whether that interrupt is only a sender's delivery of its packet to this machine. */
bool kernel_frames_deliver_own_packet(const struct frame *frames, size_t count);

enum blocking {
	BLOCKING_OTHER,
	BLOCKING_FUTEX,
	BLOCKING_LOCK,
	BLOCKING_IDLE,
	BLOCKING_SLEEP,
	BLOCKING_DISK,
	BLOCKING_NETWORK,
	BLOCKING_PIPE,
	BLOCKING_FAULT,
	BLOCKING_COUNT
};

enum blocking kernel_frames_blocking(const struct frame *frames, size_t count);

/* From the flags of a kernel wait. */
const char *kernel_lock_type(uint32_t flags);
enum layer kernel_lock_layer(uint32_t flags);
