/*
 * Tells user space in which order threads take locks, once for each order. An *order* is the locks
 * that a thread holds, and the one that it asks for. User space looks for cycles among them.
 */
#pragma once

#include "bpf/holds/holdings.h"

/*
 * Sends the order of the current task's call in all->call, if it is new. It is only for calls that
 * may wait for ever.
 */
int order_note_call(struct work *work, struct holdings *all);
/* The locks in this memory of the current task are gone, and others may take their addresses. */
int order_renew(struct work *work, __u64 address, __u64 size_bytes);
