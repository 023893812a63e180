/* The reading side of the ring of records; bpf/core/ring.h has the protocol. */
#pragma once

#include <stddef.h>

#include "bpf/abi.h"

struct ring {
	char *segments;
	struct ring_cursors *cursors;
	size_t size_bytes;
};

/* The record is gone when this returns. A result other than 0 ends the reading after it. */
typedef int (*ring_handler)(void *context, void *record, size_t size_bytes);

/* Hands over the records that are complete, in order. Only one thread at a time may call it. */
void ring_consume(const struct ring *ring, ring_handler handle, void *context);
