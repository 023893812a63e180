/*
 * What sort of wait something is. One word, a wait's `flags`, has its kind in the top bits and its
 * details below. Code that is not about one kind asks for a trait, and names no kind.
 */
#pragma once

#include "bpf/abi/basics.h"

/* The lock is one of the kernel's own, so its waiters and holders have kernel stacks. */
#define TRAIT_KERNEL 0x1
/* It has no event of its own, so it lasts from the thread's leaving the CPU until it is back. */
#define TRAIT_SLEEP 0x2
/* A release wakes this one waiter, and notes the time in its wait and not in the lock's queue. */
#define TRAIT_WOKEN_ALONE 0x4
/* No wake ends it. Its queue is that of one hold, which may be over before the wait begins. */
#define TRAIT_POLLED 0x8
/* Nothing marks its end, so it is booked in many small pieces, which are not sent one by one. */
#define TRAIT_IN_PIECES 0x10

/*
 * This lists each kind with its traits. Most have their source in the file of the same name in
 * bpf/waits. FOLIO and JOURNAL are in bpf/waits/kernel_sleep.h, and GOROUTINE is in
 * bpf/runtimes/goroutine.bpf.c.
 */
/* clang-format off */
#define WAIT_KINDS(row, argument) \
	row(argument, FUTEX, 0) \
	row(argument, KERNEL_LOCK, TRAIT_KERNEL) \
	row(argument, FOLIO, TRAIT_KERNEL | TRAIT_SLEEP | TRAIT_WOKEN_ALONE) \
	row(argument, JOURNAL, TRAIT_KERNEL | TRAIT_SLEEP | TRAIT_WOKEN_ALONE) \
	row(argument, SLEEP, TRAIT_SLEEP | TRAIT_WOKEN_ALONE) \
	row(argument, YIELD, TRAIT_SLEEP | TRAIT_IN_PIECES) \
	row(argument, FILE_LOCK, TRAIT_SLEEP | TRAIT_WOKEN_ALONE) \
	row(argument, FILE_POLL, TRAIT_SLEEP | TRAIT_POLLED) \
	row(argument, SEMAPHORE, TRAIT_SLEEP | TRAIT_WOKEN_ALONE) \
	row(argument, GOROUTINE, 0)
/* clang-format on */

#define WAIT_KIND_NAME(unused, name, traits) WAIT_KIND_##name,
#define WAIT_KIND_BIT_IF(trait, name, traits) | !!((traits) & (trait)) << WAIT_KIND_##name

enum wait_kind {
	WAIT_KINDS(WAIT_KIND_NAME, 0)
};

#define WAIT_KIND_SHIFT 27
/* The flags of a wait that has this kind, and no details. */
#define WAIT_OF(kind) ((__u32)(kind) << WAIT_KIND_SHIFT)

ABI_INLINE enum wait_kind wait_kind(__u32 flags)
{
	return (enum wait_kind)(flags >> WAIT_KIND_SHIFT);
}

/* `trait` is a constant, so the table folds into a mask with one bit for each kind. */
ABI_INLINE int wait_has(__u32 flags, __u32 trait)
{
	return (0U WAIT_KINDS(WAIT_KIND_BIT_IF, trait)) >> wait_kind(flags) & 1;
}

/* These are the kernel's LCB_F_ flags. Other kinds use the second and the third too. */
#define WAIT_SPIN 0x1
#define WAIT_READ 0x2
#define WAIT_WRITE 0x4
#define WAIT_RT 0x8
#define WAIT_PERCPU 0x10
#define WAIT_MUTEX 0x20

/* These are details of a futex call. */
#define WAIT_BITSET (1U << 6)
#define WAIT_PI (1U << 7)
#define WAIT_REQUEUE (1U << 8)
#define WAIT_VECTOR (1U << 9)
#define WAIT_SHARED (1U << 10)	/* The call has no FUTEX_PRIVATE_FLAG. */
#define WAIT_CROWDED (1U << 11) /* Two threads have waited on its word at once. */
#define WAIT_ON_ONE (1U << 12)	/* The word had this value, as a simple lock's has. */
#define WAIT_ON_TWO (1U << 13)	/* This is "locked, with waiters" in glibc's and Rust's. */
#define WAIT_MOVED (1U << 14)	/* It began on another word: see bpf/waits/requeue.h. */

#define WAIT_TIMED (1U << 15)
#define WAIT_RECHECKS (1U << 16)     /* A timeout only makes the thread look at the lock again. */
#define WAIT_BY_PLACE (1U << 17)     /* Its queue may have the waiters of several locks. */
#define WAIT_UNCLASSIFIED (1U << 18) /* It is a wait only if user space finds its place to be. */
#define WAIT_FOR_OBJECT (1U << 19)   /* Its runtime has said which object it is for. */
#define WAIT_SEM_UNDO (1U << 20)     /* It takes with SEM_UNDO, and has given back all it took. */
#define WAIT_SCALED (1U << 21)	     /* It was not seen, but is estimated from those that were. */

ABI_INLINE int wait_is_like_mutex(__u32 flags)
{
	return (flags & (WAIT_ON_TWO | WAIT_BITSET)) == WAIT_ON_TWO;
}

/* A mutex's first event has WAIT_SPIN too. */
ABI_INLINE int wait_is_spinlock(__u32 flags)
{
	return (flags & (WAIT_SPIN | WAIT_MUTEX)) == WAIT_SPIN;
}

/* What the kernel side knows of a lock as it announces it, by which user space names it. */
enum lock_hint {
	HINT_NONE,
	HINT_SHARED,   /* a futex in shared memory: announced by each process that uses it */
	HINT_POSTGRES, /* its value is a wait event */
	HINT_KERNEL,
	HINT_SLAB, /* user space has found it in a slab cache, whose name is in `file_name` */
	HINT_MMAP_LOCK,
	HINT_PAGE_TABLE_LOCK,
	HINT_SIGLOCK,
	HINT_FILE_LOCK,
	HINT_INODE,
	HINT_POSITION,
	HINT_FOLIO,
	HINT_OTHER_FOLIO, /* a folio that belongs to no file */
	HINT_JOURNAL,
	HINT_FLOCK,
	HINT_POSIX_LOCK,
	HINT_OFD_LOCK,
	HINT_SQLITE,
	HINT_SYSV_SEMAPHORE,
	HINT_PYTHON_MUTEX,
	HINT_JAVA_MONITOR,
	HINT_JAVA_BLOCKER, /* what a thread has parked for, which may be no lock */
};

/* A wait's signs say what it showed of its queue: see bpf/waits/behaviour.h. */
#define SIGN_PASSED_ON 0x1	/* It was ended by a thread that had got its turn during it. */
#define SIGN_BY_PAST_WAITER 0x2 /* It was ended by a thread that has waited on the same word. */
#define SIGN_KEPT_TURN 0x4	/* Before it, its thread had a turn, and woke none of the others. */
#define SIGN_IN_VAIN 0x8	/* Its thread woke none either, but came straight back. */
#define SIGN_BY_OUTSIDER 0x10	/* It was ended by a thread that does not wait in its queue. */
#define SIGN_OUT_OF_TURN 0x20	/* It was passed on, but another thread had a turn meanwhile. */
#define SIGN_WATCHED 0x40	/* It could have shown signs, as its place was known in time. */
