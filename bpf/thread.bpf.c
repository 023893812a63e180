#include "bpf/thread.h"

static __always_inline const struct upid *upid_at(const struct pid *pid, __u32 level)
{
	return (const void *)pid + bpf_core_field_offset(struct pid, numbers) +
	       (__u64)level * bpf_core_type_size(struct upid);
}

GLOBAL __u32 task_tid(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u32 deepest = BPF_CORE_READ(pid, level);

	for (__u32 level = 0; level <= MAX_PID_NS_LEVEL && level <= deepest; level++) {
		const struct upid *upid = upid_at(pid, level);

		if (BPF_CORE_READ(upid, ns, ns.inum) == config.pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

GLOBAL __u32 task_pid(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;

	return task_tid((__u64)BPF_CORE_READ(task, group_leader));
}

GLOBAL __u32 task_inner_tid(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	const struct upid *upid = upid_at(pid, BPF_CORE_READ(pid, level));

	return BPF_CORE_READ(upid, nr);
}

static __always_inline bool lists(const volatile struct id_list *list, __u32 id)
{
	for (__u32 i = 0; i < ABI_MAX_IDS && i < list->count; i++)
		if (list->ids[i] == id)
			return true;
	return !list->count;
}

GLOBAL int task_is_target(__u64 address)
{
	__u32 pid = task_pid(address);

	return !config.command_pid && pid != config.own_pid && lists(&config.processes, pid);
}

GLOBAL int task_is_counted(__u64 address)
{
	return lists(&config.pids, task_pid(address)) && lists(&config.tids, task_tid(address));
}

GLOBAL int task_announce(__u64 address, __u64 id)
{
	struct task_struct *task = (struct task_struct *)address;
	struct thread_record record = {
		.header = { RECORD_THREAD, task_pid(address), id, bpf_ktime_get_ns() },
		.tid = task_tid(address),
		.priority = BPF_CORE_READ(task, normal_prio),
	};

	if (bpf_core_field_exists(task->cgroups))
		record.cgroup_id = BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
	BPF_CORE_READ_STR_INTO(&record.comm, task, comm);
	BPF_CORE_READ_STR_INTO(&record.process, task, group_leader, comm);
	if (!bpf_ringbuf_output(&ring, &record, sizeof(record), 0))
		mark_seen(id);
	return 0;
}

static __always_inline void follow(struct task_struct *task)
{
	struct work *work = work_begin();
	struct thread *thread;

	if (!work)
		return;
	thread = control.end_ns ? thread_create(work, task) : NULL;
	if (thread)
		thread->ready = true;
	work_end(work);
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *context)
{
	struct task_struct *parent = (struct task_struct *)context[0];
	struct task_struct *child = (struct task_struct *)context[1];

	if (config.command_pid ? thread_find(parent) != NULL : task_is_target(address_of(child)))
		follow(child);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *context)
{
	struct task_struct *task = (struct task_struct *)context[0];

	if (task_pid(address_of(task)) == config.command_pid && !thread_find(task))
		follow(task);
	return 0;
}
