/*
 * What user space and bpf/runtimes/goroutine.bpf.c share: where a Go program's probes lie, what
 * their cookies say, and the request to book the waits that are still open.
 */
#pragma once

#include "bpf/abi/tallies.h"

enum probe_role {
	PROBE_RETURN,
	PROBE_WAIT,
	PROBE_RELEASE,
	PROBE_ROLE_COUNT
};

/* This says what a semaphore belongs to. Each value is the semaphore's offset in that lock. */
enum go_semaphore {
	GO_ANY = 0, /* before Go 1.20, one function waits for all three */
	GO_MUTEX = 4,
	GO_WRITERS = 8,
	GO_READERS = 12,
};

ABI_INLINE __u32 go_wait_flags(enum go_semaphore semaphore)
{
	return WAIT_OF(WAIT_KIND_GOROUTINE) | (semaphore == GO_READERS	 ? WAIT_READ
					       : semaphore == GO_WRITERS ? WAIT_WRITE
									 : 0);
}

/* Go's waits are matched with their samples by their lock, which so takes the place of a site. */
ABI_INLINE __u32 go_site(__u32 pid, __u64 lock_address, __u32 flags)
{
	return hash_mix(hash_mix(pid, lock_address), flags) >> 32 | 1;
}

/* The cookie of a PROBE_WAIT. */
union probe_cookie {
	__u64 bits;
	struct {
		__u32 semaphore;
		__s32 to_writer; /* with GO_ANY: from the probe to where a writer's call returns */
	};
};

struct probe_point {
	enum probe_role role;
	__u64 file_offset;
	union probe_cookie cookie;
};

#define SWEEP_SLOTS 256

/* This asks for the open waits in SWEEP_SLOTS slots of the table of tasks to be booked. */
struct sweep {
	__u64 first_slot;
	__u64 pid;	/* the process whose waits are booked, or 0 for all */
	__u64 until_ns; /* They are booked up to this time, or to now if that is earlier. */
	__u64 closes;
	__u64 lists; /* also sends a RECORD_OPEN_GO_WAIT for each */
};
