/*
 * Many probes in one file of one process. The kernel takes a tenth of a second to remove an
 * ordinary probe, and as long for all of one uprobe_multi link, so that is used where it works.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct bpf_program;

struct probe {
	uint64_t file_offset;
	uint64_t cookie;
};

struct probe_set;

/* Before it is loaded. */
void probe_set_prepare(struct bpf_program *program);
/* `probes` is of struct probe, in the order of placing. NULL sets errno. */
struct probe_set *probe_set_attach(const struct bpf_program *program, uint32_t pid, int file,
				   const GArray *probes);
/* The kernel does the same when lockprof's descriptors close, even at a SIGKILL. */
void probe_set_detach(struct probe_set *set);
