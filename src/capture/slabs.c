/*
 * Runs the program of bpf/hooks/slab.bpf.c on one address, by BPF_PROG_TEST_RUN. The name comes
 * back in that program's one global variable, so only one thread at a time may ask.
 */
#include "capture/slabs.h"

#include <bpf/bpf.h>
#include <glib.h>

#include "slab.skel.h"

struct slab_bpf *slabs_open(void)
{
	return slab_bpf__open_and_load();
}

void slabs_close(struct slab_bpf *slabs)
{
	slab_bpf__destroy(slabs);
}

void slabs_describe(struct slab_bpf *slabs, struct lock_record *record)
{
	struct bpf_test_run_opts run = { .sz = sizeof(run),
					 .ctx_in = &record->address,
					 .ctx_size_in = sizeof(record->address) };

	if (bpf_prog_test_run_opts(bpf_program__fd(slabs->progs.find_cache), &run) || !run.retval)
		return;
	/* Merged caches have the name of the first, which misleads unless it tells only a size. */
	if (run.retval > 1 && !g_str_has_prefix(slabs->bss->cache_name, "kmalloc-"))
		return;
	record->hint = HINT_SLAB;
	memcpy(record->file_name, slabs->bss->cache_name, sizeof(record->file_name));
}
