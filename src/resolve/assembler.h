/*
 * Turns what the kernel side sends into profiles. It needs no privileges, and knows nothing of
 * where records come from, so a test can replay them.
 */
#pragma once

#include "capture/options.h"
#include "resolve/hangs/deadlocks.h"
#include "resolve/tasks/parked.h"

/* What it refers to must outlive the assembler. */
struct assembler_plan {
	const struct trace_options *options;
	struct processes *processes; /* up to date as of each record, when that is added */
	const struct kernel_symbols *kernel_symbols;
	struct cgroups *cgroups;
	struct answer_writer answers;
	struct lister lister;
	bool has_uprobes; /* so that a warning can say why Go's mutexes are not seen */
};

struct assembler;

struct assembler *assembler_create(const struct assembler_plan *plan);
void assembler_destroy(struct assembler *assembler);

void assembler_add_record(struct assembler *assembler, const struct record_header *record,
			  size_t size_bytes);
struct parked *assembler_parked(const struct assembler *assembler);
/* Before the records that came with it. */
void assembler_add_scan(struct assembler *assembler, const struct scan *scan);
/* For such a scan within a slice, whose deadlocks may be gone by its end. */
void assembler_find_deadlocks(struct assembler *assembler, const struct scan *scan);
/* For the scan that begins a rest, in which the holds under way will end unseen. */
void assembler_end_stretch(struct assembler *assembler, const struct scan *scan);
/* Turns sums into rows if there are many. The ids in them must all have been announced. */
void assembler_catch_up(struct assembler *assembler);
/* How long a wait must now be, to be worth a record of its own. */
uint64_t assembler_long_wait_ns(const struct assembler *assembler);

/*
 * The rows of all that was added since the last slice, for the caller to describe and destroy.
 * `scan` is of the slice's end, and `start_ns` is the start of the trace.
 */
struct profile *assembler_finish_slice(struct assembler *assembler, const struct scan *scan,
				       uint64_t start_ns, uint64_t end_ns);
/* After a slice, once the kernel side has begun to announce all ids anew. */
void assembler_forget_unused(struct assembler *assembler);
