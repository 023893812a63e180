/*
 * The kernel's types for file locks and System V semaphores, beside those of kernel.h. As there,
 * CO-RE finds each field in the running kernel.
 */
#pragma once

#include "bpf/arch/kernel.h"

#define FL_FLOCK 0x2
#define FL_ACCESS 0x8
#define FL_OFDLCK 0x400
#define F_RDLCK 0
#define F_WRLCK 1
#define F_UNLCK 2
#define SEM_UNDO 0x1000
#define INITIAL_PID_NAMESPACE 0xeffffffc

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* Linux 6.9 moved these fields from the file_lock, where they begin with "fl_". */
struct file_lock_core {
	struct file_lock_core *flc_blocker;
	struct list_head flc_list;
	struct list_head flc_blocked_member;
	void *flc_owner;
	unsigned int flc_flags;
	unsigned char flc_type;
	int flc_pid;
	struct wait_queue_head flc_wait;
	struct file *flc_file;
};

struct file_lock {
	struct file_lock_core c;
	long long fl_start;
	long long fl_end;
};

struct file_lock___flat {
	struct file_lock *fl_blocker;
	struct list_head fl_list;
	struct list_head fl_blocked_member;
	void *fl_owner;
	unsigned int fl_flags;
	unsigned char fl_type;
	unsigned int fl_pid;
	struct wait_queue_head fl_wait;
	struct file *fl_file;
};

struct file_lock_context {
	struct list_head flc_flock;
	struct list_head flc_posix;
};

struct sembuf {
	unsigned short sem_num;
	short sem_op;
	short sem_flg;
};

struct sem {
	struct pid *sempid;
	struct list_head pending_alter;
};

struct sem_undo {
	short semadj[1];
};

struct sem_undo___apart {
	short *semadj;
};

struct sem_queue {
	struct list_head list;
	struct task_struct *sleeper;
	struct sem_undo *undo;
	struct pid *pid;
	int status;
	struct sembuf *blocking;
	bool alter;
};

struct ipc_namespace {
	struct ns_common ns;
};

struct nsproxy {
	struct ipc_namespace *ipc_ns;
};

#pragma clang attribute pop
