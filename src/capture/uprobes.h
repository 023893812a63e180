/*
 * The probes in programs: on lock calls, on the switches' functions, and in Go's package sync. Any
 * thread may call these. `file` is a descriptor of the probed file, and `links` keeps the probes.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi.h"
#include "capture/probe_sets.h"

struct lockprof_bpf;

/*
 * Returns an array for the links of the functions below. Emptying it detaches them, which takes the
 * kernel a while.
 */
GPtrArray *uprobes_new_links(void);

enum probed_call {
	PROBED_LOCK_CALL, /* see bpf/holds/lock_calls.bpf.c */
	PROBED_SWITCH,	  /* see bpf/abi/switches.h */
};

/* Attaches probes on such calls. `probes` is of struct probe. Returns 0, or an errno. */
int uprobes_attach_calls(struct lockprof_bpf *skeleton, enum probed_call call, uint32_t pid,
			 int file, const GArray *probes, GPtrArray *links);
/*
 * This needs probes on lockprof's own pthread_mutex_lock and pthread_mutex_unlock. It finds what
 * they add to a hold, which is then taken off each. Returns what their traps add to the two calls.
 */
uint64_t uprobes_calibrate(struct lockprof_bpf *skeleton);

/* The rest is for Go: see bpf/runtimes/goroutine.bpf.c. */
/* Attaches those of the struct probe_points that have this role. Returns 0, or an errno. */
int uprobes_attach(struct lockprof_bpf *skeleton, uint32_t pid, int file, const GArray *points,
		   enum probe_role role, GPtrArray *links);
/* Sets the probes to work. */
void uprobes_work(struct lockprof_bpf *skeleton);
/* Says whether the waits that they book from now on have BASIS_EXAMPLE. */
void uprobes_give_examples(struct lockprof_bpf *skeleton, bool are_examples);
/* Makes the probes do nothing from now on, though they stay in place. */
void uprobes_rest(struct lockprof_bpf *skeleton);
/* Books the open waits of goroutines, as `sweep` says but for its first slot. */
void uprobes_sweep(struct lockprof_bpf *skeleton, struct sweep sweep);
/* Each goroutine's next sign of life is sent, as a RECORD_GOROUTINE, even if one has been. */
void uprobes_begin_listing(struct lockprof_bpf *skeleton);
