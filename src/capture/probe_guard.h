/*
 * Keeps the placing and removing of probes from stopping the machine.
 *
 * For each probe, the kernel holds up every fork on the machine while it takes the mmap_lock of
 * each process that maps the file, and it cannot be interrupted (register_for_each_vma()). Before
 * that it waits for all forks under way, which may be waiting for their own mmap_lock. So while any
 * process has a stuck mmap_lock, no probe may be placed or removed.
 *
 * The guard looks at all those locks before each change. A probe that cannot be removed yet stays
 * open, and is closed after a later look. A *keeper* process shares lockprof's descriptors, so that
 * the same holds when lockprof exits or is killed.
 *
 * The keeper outlives every object of lockprof's, so the guard is the process's. Any thread may
 * call it.
 */
#pragma once

#include <stdbool.h>

/*
 * This must be called first. It takes a copy of the link of the iterator in
 * bpf/hooks/mmap_locks.bpf.c.
 */
void probe_guard_start(int scan_link_fd);

/*
 * Whether a probe may be placed now. It waits for up to a second for the locks that are held. False
 * sets errno, which is EDEADLK for a stuck lock.
 */
bool probe_guard_allows_placing(void);
/* Takes over the descriptor of a link that has just been made. */
void probe_guard_keep(int link_fd);
/* Closes such a descriptor: now if that is safe, and else as soon as it is. */
void probe_guard_close(int link_fd);
/* Returns whether any probe is still waiting to be closed. */
bool probe_guard_has_unclosed(void);

/* Returns the cause and the remedy for an errno from placing a probe. The caller frees the text. */
char *probe_guard_explain(int code);
