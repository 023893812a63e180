/*
 * The kernel cannot take a probe out for a thread that has a SIGKILL pending, and leaves it in the
 * target for good. So a system call that may take probes out is made by a process of its own, which
 * shares our memory and descriptors but not our death.
 */
#pragma once

/* Returns the call's result and sets errno, as syscall() does. */
int call_in_child(long number, long first, long second, long third);
