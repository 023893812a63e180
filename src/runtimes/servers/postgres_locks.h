/*
 * Reads PostgreSQL's lock table, through a backend that sleeps. No lock is taken, so it may change.
 */
#pragma once

#include "bpf/abi/postgres.h"
#include "runtimes/runtime.h"

/* `my_proc` and `my_event` are the addresses of MyProc and my_wait_event_info, or 0. */
struct postgres_wait postgres_read_wait(uint32_t tid, uint64_t my_proc, uint64_t my_event);
/* The pid, as the server knows it, of a backend that keeps this one waiting; or 0. */
uint32_t postgres_find_holder(const struct thread_snapshot *waiter, uint64_t my_proc);
