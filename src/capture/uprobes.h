/* The probes in Go programs: see bpf/goroutine.bpf.c. All of these are for any thread. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi.h"

struct lockprof_bpf;

/* For the links of uprobes_attach(). Emptying it detaches them, which takes the kernel a while. */
GPtrArray *uprobes_new_links(void);
/* Attaches those of the struct probe_points that have this role. Returns 0, or an errno. */
int uprobes_attach(struct lockprof_bpf *skeleton, uint32_t pid, int file, const GArray *points,
		   enum probe_role role, GPtrArray *links);
/* Sets the probes to work. Until that time, each wait stands for `weight` of them. */
void uprobes_work(struct lockprof_bpf *skeleton, uint32_t weight, uint64_t until_ns);
/* From now on they do nothing. */
void uprobes_rest(struct lockprof_bpf *skeleton);
/* Books the open waits of goroutines, as `sweep` says but for its first slot. */
void uprobes_sweep(struct lockprof_bpf *skeleton, struct sweep sweep);
