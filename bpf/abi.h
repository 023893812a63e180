/*
 * What the BPF programs and user space share.
 *
 * Events are summed per CPU into tallies, whose keys are ids: 64-bit hashes of a thread, a lock or
 * a stack. What an id stands for is announced once, through the ring. An id of 0 is "none".
 * There is no hash map, since those take locks, and the handlers run inside the kernel's own locks.
 */
#pragma once

#include "bpf/abi/answers.h"
#include "bpf/abi/channels.h"
#include "bpf/abi/goroutines.h"
#include "bpf/abi/hooks.h"
#include "bpf/abi/lock_calls.h"
#include "bpf/abi/mmap_locks.h"
#include "bpf/abi/records.h"
#include "bpf/abi/sampling.h"
#include "bpf/abi/settings.h"
#include "bpf/abi/snapshot.h"
#include "bpf/abi/switches.h"
#include "bpf/abi/tallies.h"
#include "bpf/abi/vms.h"
