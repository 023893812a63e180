/* Tells user space in which order threads take locks, once for each order. */
#pragma once

#include "bpf/holds/holdings.h"

/* For the current task, whose call may wait for ever. */
int order_note_call(struct work *work, struct holdings *all);
/* The locks in this memory of the current task are gone, and others may take their addresses. */
int order_renew(struct work *work, __u64 address, __u64 size_bytes);
