/* The arrays that the BPF programs and user space both have mapped. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "capture/ring.h"

struct lockprof_bpf;
struct tables;

typedef void (*tally_handler)(void *context, const struct tally *tally);

/* Before loading. */
void tables_size(struct lockprof_bpf *skeleton, int cpus);
struct tables *tables_map(struct lockprof_bpf *skeleton, int cpus, GError **error);
void tables_destroy(struct tables *tables);

const struct ring *tables_ring(const struct tables *tables);
/* Hands over, and clears, the tallies of all events that were handled before this call. */
void tables_drain(struct tables *tables, tally_handler handle, void *context);
/* Adds to `sum` what the programs have lost since the beginning. */
struct losses tables_losses(const struct tables *tables, struct losses sum);

void tables_install_rule(struct tables *tables, uint64_t salted_image, uint64_t frame,
			 struct rule rule);
/* The programs will announce each id again when they next use it. */
void tables_forget_seen(struct tables *tables);
