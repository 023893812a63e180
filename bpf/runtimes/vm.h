/* The virtual machines whose layouts user space has installed: see abi/vms.h. */
#pragma once

#include "bpf/threads/user_memory.h"

/*
 * Sets work->vm and work->vm_state. Returns false unless the current task is a thread of a virtual
 * machine.
 */
int vm_find(struct work *work, struct user_buffer *buffer);
