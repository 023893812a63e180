/* Asks the kernel which slab cache a lock is in, which tells what kind of object it belongs to. */
#pragma once

#include "bpf/abi.h"

struct slab_bpf;

/* Returns NULL if the program cannot be loaded. */
struct slab_bpf *slabs_open(void);
void slabs_close(struct slab_bpf *slabs);
/*
 * Gives the record HINT_SLAB and the cache's name, if its lock is in one. Ask soon after the wait:
 * once all objects of a page are freed, the page may go to another cache.
 */
void slabs_describe(struct slab_bpf *slabs, struct lock_record *record);
