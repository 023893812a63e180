/*
 * Many probes in one file of one process. The kernel takes a tenth of a second to remove an
 * ordinary probe, and as long for all of one uprobe_multi link, so that is used where it works.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct bpf_object;
struct bpf_program;

struct probe {
	uint64_t file_offset;
	uint64_t cookie;
};

struct probe_set;

/* Prepares an object's uprobe programs for loading. Returns false if none is to be loaded. */
bool probe_sets_prepare(struct bpf_object *object);
/*
 * Places the probes in the open `file`, for one process. `probes` is of struct probe, in the order
 * of placing. NULL sets errno, which probe_guard_explain() puts into words.
 */
struct probe_set *probe_set_attach(const struct bpf_program *program, uint32_t pid, int file,
				   const GArray *probes);
/*
 * Removes the probes and frees the set. If removing is not safe now, it happens later, even after a
 * SIGKILL: see probe_guard.h.
 */
void probe_set_detach(struct probe_set *set);
