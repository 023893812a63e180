/*
 * The few kernel types that the programs read. CO-RE finds each field in the running kernel. So
 * only the names and kinds of the members matter, and not their order. A type whose name has three
 * underscores is the form that other versions of the kernel give it.
 */
#pragma once

#include "bpf/arch/barriers.h"

#include <bpf/bpf_core_read.h>

#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_OR_TRACED 0xc
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define SIGKILL_BIT 0x100
#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000
#define VM_MAYSHARE 0x80
#define MAX_PID_NS_LEVEL 32
#define MAX_CGROUP_LEVEL 64
/* The low bits of a mutex's or an rwsem's owner are flags, and no part of the task's address. */
#define OWNER_FLAGS 0x7UL
#define RWSEM_READER_OWNED 0x1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#ifdef __TARGET_ARCH_arm64
#include "bpf/arch/arm64_types.h"
#else
#include "bpf/arch/x86_64_types.h"
#endif

typedef struct {
	long long counter;
} atomic_long_t;

typedef struct {
	int counter;
} atomic_t;

typedef struct spinlock {
	int unused;
} spinlock_t;

struct list_head {
	struct list_head *next;
	struct list_head *prev;
};

struct wait_queue_head {
	struct list_head head;
};

struct wait_queue_entry {
	void *private;
	void *func;
	struct list_head entry;
};

enum pageflags {
	PG_locked,
	PG_uptodate,
	PG_dirty,
};

struct folio {
	struct address_space *mapping;
};

struct wait_page_queue {
	struct folio *folio;
	int bit_nr;
	struct wait_queue_entry wait;
};

struct journal_s {
	void *j_superblock;
	struct wait_queue_head j_wait_transaction_locked;
	struct wait_queue_head j_wait_done_commit;
	struct wait_queue_head j_wait_reserved;
	struct wait_queue_head j_fc_wait;
	void *j_dev;
	char j_devname[1];
};

/* A lock has either a list's head or a pointer to its first waiter, by the kernel's version. */
struct mutex {
	atomic_long_t owner;
	struct list_head wait_list;
	struct mutex_waiter *first_waiter;
};

struct rw_semaphore {
	atomic_long_t count;
	atomic_long_t owner;
	struct list_head wait_list;
	struct rwsem_waiter *first_waiter;
};

struct rt_mutex_base {
	struct task_struct *owner;
};

/* On PREEMPT_RT, an rwsem is one of these. */
struct rwbase_rt {
	atomic_t readers;
	struct rt_mutex_base rtmutex;
};

struct rt_mutex_waiter {
	struct rt_mutex_base *lock;
};

struct hlist_node {
	struct hlist_node *next;
};

struct hlist_head {
	struct hlist_node *first;
};

struct qstr {
	__u64 hash_len;
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct hlist_node d_alias;
};

struct dentry___with_union {
	union {
		struct hlist_node d_alias;
	} d_u;
};

struct address_space {
	struct inode *host;
};

struct super_block {
	__u32 s_dev;
};

struct inode {
	struct super_block *i_sb;
	struct file_lock_context *i_flctx;
	unsigned short i_mode;
	unsigned long i_ino;
	__u32 i_generation;
	struct rw_semaphore i_rwsem;
	struct hlist_head i_dentry;
	struct address_space i_data;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
	unsigned int f_mode;
	struct mutex f_pos_lock;
	void *private_data;
	struct address_space *f_mapping;
};

struct vm_area_struct {
	unsigned long vm_start;
	unsigned long vm_end;
	struct mm_struct *vm_mm;
	unsigned long vm_flags;
	unsigned long vm_pgoff;
	struct file *vm_file;
};

struct maple_tree {
	void *ma_root;
};

struct maple_range_64 {
	unsigned long pivot[15];
	void *slot[16];
};

struct maple_arange_64 {
	unsigned long pivot[9];
	void *slot[10];
};

enum maple_type {
	maple_leaf_64,
	maple_arange_64,
};

struct mm_struct {
	struct maple_tree mm_mt;
	struct file *exe_file;
	unsigned long start_data;
	unsigned long start_stack;
	struct rw_semaphore mmap_lock;
	spinlock_t page_table_lock;
};

struct sighand_struct {
	spinlock_t siglock;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
	spinlock_t file_lock;
};

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct kernfs_node {
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

typedef struct {
	__u32 val;
} kuid_t;

struct cred {
	kuid_t uid;
};

struct restart_block {
	struct {
		__u32 *uaddr;
		__u32 val;
	} futex;
};

typedef struct {
	unsigned long sig[1];
} sigset_t;

struct sigpending {
	sigset_t signal;
};

struct signal_struct {
	unsigned int flags;
};

struct sched_entity {
	__u64 sum_exec_runtime;
	__u64 prev_sum_exec_runtime;
};

struct sched_info {
	unsigned long long last_arrival;
};

struct cpumask {
	unsigned long bits[1];
};

struct cfs_bandwidth {
	__s64 period;
	__u64 quota;
	int nr_periods;
	int nr_throttled;
};

struct task_group {
	struct task_group *parent;
	struct cfs_bandwidth cfs_bandwidth;
};

struct task_struct {
	struct thread_info thread_info;
	unsigned int __state;
	void *stack;
	unsigned int flags;
	int on_cpu;
	int normal_prio;
	struct sched_entity se;
	struct sched_info sched_info;
	struct task_group *sched_task_group;
	int nr_cpus_allowed;
	struct cpumask cpus_mask;
	struct mm_struct *mm;
	int exit_state;
	unsigned int in_iowait : 1;
	struct restart_block restart_block;
	int pid;
	int tgid;
	struct task_struct *group_leader;
	struct task_struct *real_parent;
	struct pid *thread_pid;
	unsigned long nvcsw;
	unsigned long nivcsw;
	__u64 start_time;
	const struct cred *real_cred;
	char comm[16];
	struct files_struct *files;
	struct signal_struct *signal;
	struct sighand_struct *sighand;
	struct sigpending pending;
	__u64 self_exec_id;
	struct mutex *blocked_on;
	struct rt_mutex_waiter *pi_blocked_on;
	struct css_set *cgroups;
	struct nsproxy *nsproxy;
	struct thread_struct thread;
};

struct task_struct___with_cpu {
	unsigned int cpu;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop
