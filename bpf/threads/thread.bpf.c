/*
 * Decides which tasks are targets, and announces threads. Ids are those of lockprof's own PID
 * namespace, so each is looked up among the task's struct upids. Tasks are given by address and
 * read in ways that cannot fault, so that any hook may ask about any task.
 */
#include "bpf/threads/thread.h"

/* Processes that are further below a target than this when the trace begins are not found. */
#define MAX_GENERATIONS 64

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

	for (__u32 level = 0; level <= MAX_PID_NS_LEVEL && is_below(level, deepest + 1); level++) {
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

/* An empty list lets any id pass. A task born after the list was made has only reused its id. */
static __always_inline bool lists(const volatile struct id_list *list, __u32 id,
				  struct task_struct *bearer)
{
	for (__u32 i = 0; i < ABI_MAX_IDS && is_below(i, list->count); i++)
		if (list->ids[i] == id)
			return BPF_CORE_READ(bearer, start_time) <= config.named_ns;
	return !list->count;
}

static __always_inline bool is_in_cgroup(struct task_struct *task)
{
	struct cgroup *cgroup;

	if (!config.has_cgroup || !bpf_core_field_exists(task->cgroups))
		return !config.has_cgroup;
	cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	for (__u32 level = 0; cgroup && level < MAX_CGROUP_LEVEL; level++) {
		if (BPF_CORE_READ(cgroup, kn, id) == control.cgroup_id)
			return true;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return false;
}

static __always_inline bool has_comm(struct task_struct *task)
{
	__u64 comm[ABI_COMM_BYTES / sizeof(__u64)] = { 0 };

	BPF_CORE_READ_STR_INTO(&comm, task, comm);
	return comm[0] == config.comm[0] && comm[1] == config.comm[1];
}

GLOBAL int task_is_in_scope(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;

	return is_in_cgroup(task) &&
	       (!config.has_uid || BPF_CORE_READ(task, real_cred, uid.val) == config.uid);
}

GLOBAL int task_is_listed(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;

	return lists(&config.processes, task_pid(address), BPF_CORE_READ(task, group_leader));
}

static __always_inline __u64 program_of(struct task_struct *task)
{
	return (__u64)BPF_CORE_READ(task, mm, exe_file, f_inode);
}

/* With config.workers, it must run its ancestor's program too. */
GLOBAL int task_is_descendant(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address, *ancestor = task;

	for (__u32 i = 0; (config.children || config.workers) && i < MAX_GENERATIONS; i++) {
		ancestor = BPF_CORE_READ(ancestor, real_parent);
		if (!BPF_CORE_READ(ancestor, pid) || task_pid((__u64)ancestor) == config.own_pid)
			return false;
		if (task_is_listed((__u64)ancestor))
			return config.children || program_of(ancestor) == program_of(task);
	}
	return false;
}

/* One thread with the name makes a target of its process, since any other may hold its locks. */
GLOBAL int task_is_target(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	__u64 mark = hash_mix((__u64)leader, BPF_CORE_READ(leader, start_time)) | 1;

	if (config.command_pid || task_pid(address) == config.own_pid || !task_is_in_scope(address))
		return false;
	if (!task_is_listed(address) && !task_is_descendant(address))
		return false;
	if (config.comm[0] && (has_comm(task) || has_comm(leader)))
		mark_seen(mark);
	return !config.comm[0] || is_seen(mark);
}

GLOBAL int task_is_counted(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);

	return task_is_in_scope(address) &&
	       (lists(&config.pids, task_pid(address), leader) ||
		(config.workers && task_is_descendant(address))) &&
	       lists(&config.tids, task_tid(address), task) &&
	       (!config.comm[0] || has_comm(task) || has_comm(leader));
}

GLOBAL int task_announce(__u64 address, __u64 id)
{
	struct task_struct *task = (struct task_struct *)address;
	struct thread_record *record = announce_begin(id, RECORD_THREAD, id, sizeof(*record));

	if (!record)
		return 0;
	record->header.pid = task_pid(address);
	record->thread_pointer = arch_read_thread_pointer(task);
	record->tid = task_tid(address);
	record->uid = BPF_CORE_READ(task, real_cred, uid.val);
	record->priority = BPF_CORE_READ(task, normal_prio);
	if (bpf_core_field_exists(task->cgroups))
		record->cgroup_id = BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id);
	BPF_CORE_READ_STR_INTO(&record->comm, task, comm);
	BPF_CORE_READ_STR_INTO(&record->process, task, group_leader, comm);
	announce_end(id, record, sizeof(*record));
	return 0;
}
