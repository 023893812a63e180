/*
 * PostgreSQL's locks. A backend sleeps on a latch or a semaphore of its own, whatever it waits for,
 * but first writes down its wait event, which is what pg_stat_activity shows. A wait is booked to
 * that event in that cluster.
 */
#include "bpf/abi/postgres.h"
#include "bpf/stacks/stacks.h"
#include "bpf/waits/runtime.h"

/* These are "postgres" and "postmast", as the first word of a task's name. */
#define POSTGRES_NAME 0x7365726774736f70ULL
#define POSTMASTER_NAME 0x7473616d74736f70ULL
/* Facts can be pushed out of their table, so a question is repeated this often. */
#define QUESTION_PERIOD_NS (1ULL << 27)

GLOBAL int server_has_name(__u64 name)
{
	return name == POSTGRES_NAME || name == POSTMASTER_NAME;
}

/* All the children of one postmaster have its addresses. */
GLOBAL __u64 server_program(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	__u64 start_data = BPF_CORE_READ(task, mm, start_data);
	__u64 parent = hash_mix(BPF_CORE_READ(task, real_parent, start_time),
				BPF_CORE_READ(task, real_parent, tgid));

	return start_data ? hash_mix(parent, start_data) | 1 : 0;
}

static __always_inline __u64 recall(__u64 subject, enum postgres_fact fact)
{
	return answer_lookup(fact_key(subject, fact));
}

GLOBAL __u64 server_told_event(__u64 sleep_id)
{
	return recall(sleep_id, POSTGRES_EVENT);
}

static __always_inline void ask(struct work *work, __u64 program)
{
	__u64 mention = hash_mix(program, work->now_ns / QUESTION_PERIOD_NS) | 1;
	struct record_header *record =
		announce_begin(mention, RECORD_PROGRAM, program, sizeof(*record));

	if (record) {
		record->pid = task_pid(bpf_get_current_task());
		announce_end(mention, record, sizeof(*record));
	}
}

/* The buffer holds the start of a PGPROC. Are its words at `index` waitLock and waitProcLock? */
GLOBAL int postgres_try_lock(struct work *work, __u64 proc, __u32 index, struct postgres_wait *wait)
{
	struct user_buffer *buffer = work ? user_buffer(work) : NULL;
	const struct postgres_proclock_tag *tie;
	__u64 at = index, lock, proclock;
	void *spare;

	barrier_var(at);
	if (!buffer || !wait || at >= POSTGRES_PROC_WORDS - 1)
		return false;
	lock = buffer->words[at];
	proclock = buffer->words[at + 1];
	if (!postgres_is_near(lock, proc) || !postgres_is_near(proclock, proc))
		return false;
	tie = spare = &buffer->words[POSTGRES_PROC_WORDS];
	if (bpf_probe_read_user(spare, sizeof(*tie), (const void *)proclock) || tie->lock != lock ||
	    tie->proc != proc ||
	    bpf_probe_read_user(spare, sizeof(struct postgres_lock_tag), (const void *)lock))
		return false;
	*wait = postgres_wait_for(spare, proc + at * sizeof(__u64));
	return true;
}

/*
 * Reads what the current task waits for. Before version 14 there is no wait event to go by, so only
 * heavyweight locks show.
 */
GLOBAL int postgres_read_wait(struct work *work, __u64 program, struct postgres_wait *wait)
{
	__u64 my_proc = recall(program, POSTGRES_MY_PROC), proc;
	__u64 my_event = recall(program, POSTGRES_MY_WAIT_EVENT);
	struct user_buffer *buffer = work ? user_buffer(work) : NULL;

	if (!buffer || !wait)
		return 0;
	if (!my_proc || !my_event)
		ask(work, program);
	if (my_proc <= FACT_NONE)
		return 0;
	if (my_event > FACT_NONE) {
		wait->event = (__u32)user_read_single(buffer, user_read_single(buffer, my_event));
		if ((wait->event & POSTGRES_CLASS_MASK) != POSTGRES_CLASS_LOCK)
			return 0;
	}
	proc = user_read_single(buffer, my_proc);
	if (!proc ||
	    bpf_probe_read_user(buffer, POSTGRES_PROC_WORDS * sizeof(__u64), (const void *)proc))
		return 0;
#pragma clang loop unroll(disable)
	for (__u32 index = 0; index < POSTGRES_PROC_WORDS - 1; index++)
		if (postgres_try_lock(work, proc, index, wait))
			break;
	return 0;
}

GLOBAL int server_identify(struct work *work, __u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	__u64 program = server_program(address), lock;
	struct postgres_wait wait = { 0 };
	struct lock_record *record;

	if (!work || !program)
		return false;
	if (address == bpf_get_current_task()) {
		postgres_read_wait(work, program, &wait);
	} else {
		__u64 sleep_id = sleep_id_of(task);

		wait.event = server_told_event(sleep_id);
		wait.object = recall(sleep_id, POSTGRES_OBJECT);
		wait.wait_lock = recall(sleep_id, POSTGRES_WAIT_LOCK);
	}
	if (!postgres_is_lock_event(wait.event))
		return false;
	lock = hash_mix(program, wait.event) | 1;
	record = announce_begin_lock(lock, HINT_POSTGRES, 0);
	if (record) {
		/* The lock is the postmaster's, which outlives the backends. */
		record->header.pid = task_pid((__u64)BPF_CORE_READ(task, real_parent));
		record->value = wait.event;
		announce_end_lock(record);
	}
	/* Nothing says which LWLock of a tranche is waited for, so they share a queue. */
	work->resource = (struct resource){
		.lock = lock,
		.word = wait.object ? hash_mix(program, wait.object) | 1 : 0,
		.address = wait.object,
		.cancel_word = wait.wait_lock,
		.flags = WAIT_OF(WAIT_KIND_SLEEP) | (wait.object ? 0 : WAIT_BY_PLACE),
	};
	return true;
}
