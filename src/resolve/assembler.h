/*
 * Turns what the kernel side sends into profiles. It needs no privileges, and knows nothing of
 * where records come from, so a test can replay them. One thread makes all the calls.
 *
 * The data goes through these rooms, each of which includes only those above it:
 *
 *   catalog/   what each id stands for: processes, threads, words, stacks and scans
 *   identity/  which lock a wait is for, its name, and whether it is a lock at all
 *   order/     the graph of --lock-order
 *   rows/      sums of ids become rows of a profile
 *   hangs/     owners, deadlocks and stuck locks among threads
 *   follow/    who must act for a wait, in whichever process
 *   tasks/     waiters that are not threads
 */
#pragma once

#include "capture/options.h"
#include "resolve/hangs/deadlocks.h"
#include "resolve/tasks/parked.h"

/* Everything that the plan points to must outlive the assembler. */
struct assembler_plan {
	const struct trace_options *options;
	struct processes *processes; /* up to date as of each record, when that is added */
	const struct kernel_symbols *kernel_symbols;
	struct cgroups *cgroups;
	struct answer_writer answers;
	struct lister lister;
	bool has_uprobes;	 /* so that a warning can say why Go's mutexes are not seen */
	struct capture *capture; /* to look at other processes with, or NULL */
};

struct assembler;

struct assembler *assembler_create(const struct assembler_plan *plan);
void assembler_destroy(struct assembler *assembler);

/* Takes any record of the ring. The processes must be up to date as of its time. */
void assembler_add_record(struct assembler *assembler, const struct record_header *record,
			  size_t size_bytes);
/* Returns the list of waiting tasks, for whoever keeps the probes on them to fill. */
struct parked *assembler_parked(const struct assembler *assembler);
/* Adds the stacks of a scan, and answers for its sleepers. Call it before adding its records. */
void assembler_add_scan(struct assembler *assembler, const struct scan *scan);
/*
 * Searches a scan from within a slice for deadlocks, which may be gone by the slice's end, and for
 * the owners of long waits.
 */
void assembler_look_at_waits(struct assembler *assembler, const struct scan *scan);
/* Call it before each batch of records, if the trace has a budget. */
void assembler_set_clock(struct assembler *assembler, struct trace_clock clock);
/*
 * Turns sums into rows if there are many, or the sampler needs verdicts. The ids in them must all
 * have been announced.
 */
void assembler_catch_up(struct assembler *assembler);
/* How long a wait must now be, to be worth a record of its own. */
uint64_t assembler_long_wait_ns(const struct assembler *assembler);

/*
 * Returns the rows of all that was added since the last slice, for the caller to describe and
 * destroy. `scan` was taken at the slice's end, and `start_ns` is the start of the trace.
 */
struct profile *assembler_finish_slice(struct assembler *assembler, const struct scan *scan,
				       uint64_t start_ns, uint64_t end_ns);
/* Frees what is no longer used. Call it after a slice at whose end all ids were announced anew. */
void assembler_forget_unused(struct assembler *assembler);
