/*
 * PostgreSQL's locks. A backend sleeps on a latch or a semaphore of its own, whatever it waits for,
 * but first writes down its wait event, which is what pg_stat_activity shows. A wait is booked to
 * that event in that cluster.
 */
#pragma once

#include "bpf/abi/postgres.h"
#include "bpf/core/wait.h"

/* "postgres" and "postmast", as the first word of a task's name. */
#define POSTGRES_COMM 0x7365726774736f70ULL
#define POSTMASTER_COMM 0x7473616d74736f70ULL

/* All that any other program's sleep costs. */
static __always_inline bool may_be_postgres(struct task_struct *task)
{
	__u64 comm = *(const __u64 *)task->comm;

	return config.user_waits && (comm == POSTGRES_COMM || comm == POSTMASTER_COMM);
}

/* The wait event that user space has read for a sleep, FACT_NONE, or 0 if it has not looked. */
static __always_inline __u64 postgres_told_event(__u64 sleep_id)
{
	return answer_lookup(fact_key(sleep_id, POSTGRES_EVENT));
}

/* These take the address of a task. */
/* The same for all the children of one postmaster, which have its addresses; 0 if it has none. */
__u64 postgres_program(__u64 task);
/* If the task sleeps, or is about to, for a lock: sets work->resource, and returns true. */
int postgres_identify(struct work *work, __u64 task);
/* Books a futex wait that is open to the LWLock that it is for, if any, and then returns true. */
int postgres_claim_wait(struct work *work, __u64 task, struct wait *wait);
