/*
 * A made-up process, linked in place of target/peek.c and symbols/root.c, so that no path in an
 * input leads to a real file. What is NULL cannot be read.
 */
#pragma once

#include "symbols/space.h"

struct process_files {
	const char *proc_text; /* of maps, stat and status alike */
	GBytes *perf_map;
	GBytes *mapped_file;
};

/* The files must last until process_end(). */
struct space *process_begin(struct process_files files);
void process_end(struct space *space);
