/*
 * The arrays that the BPF programs and user space both have mapped. Sums and counts of losses come
 * out through them, and answers (bpf/abi/answers.h) go in. All may be used while the programs run.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "capture/ring.h"

struct lockprof_bpf;
struct tables;

typedef void (*tally_handler)(void *context, const struct tally *tally);

/* Sizes the arrays. It must come after the programs are chosen, and before they are loaded. */
void tables_size(struct lockprof_bpf *skeleton, int cpus);
/* Maps the arrays of the loaded programs. Returns NULL, and sets `error`, if it cannot. */
struct tables *tables_map(struct lockprof_bpf *skeleton, int cpus, GError **error);
void tables_destroy(struct tables *tables);

const struct ring *tables_ring(const struct tables *tables);
/* Hands over, and clears, the tallies of all events that were handled before this call. */
void tables_drain(struct tables *tables, tally_handler handle, void *context);
/* Adds to `sum` what the programs have lost since the beginning. */
struct losses tables_losses(const struct tables *tables, struct losses sum);
/* Returns an estimate of the hooks' CPU time since the beginning. */
uint64_t tables_hooks_ns(const struct tables *tables);
/* Returns how often probes have been hit since the beginning, whether or not the hits were used. */
uint64_t tables_count_probe_hits(const struct tables *tables);

const volatile struct sampler_board *tables_board(const struct tables *tables);
/* The index must be below the board's `entries_used`. */
const volatile struct roster_head *tables_roster_at(const struct tables *tables, uint32_t index);

/* Tells the sampler what the sleeps with this sleep_key() are. */
void tables_install_verdict(struct tables *tables, uint64_t key, enum sleep_verdict verdict);
/* Stores an unwind rule, or what a place is, under its key. False means that it was there. */
bool tables_install(struct tables *tables, uint64_t key, uint64_t bits);
/* Follows the installing of a place, so that the hooks and the next scan act on its flags. */
void tables_note_place(struct tables *tables, struct place place);
/* Stores a fact, which may make a wait of a sleep that is under way. */
void tables_install_fact(struct tables *tables, uint64_t key, uint64_t value);
void tables_install_vm(struct tables *tables, uint64_t salted_image,
		       const struct vm_layout *layout);
/* Copies an image's layout, or returns false if it has none. Any thread may call it. */
bool tables_find_vm(const struct tables *tables, uint64_t salted_image, struct vm_layout *layout);
/* Whether waits under way may belong in a queue that has been installed since the last call. */
bool tables_take_new_places(struct tables *tables);
/* This is the same for facts alone, which say what one sleep is for. */
bool tables_take_new_facts(struct tables *tables);
/* The programs will announce each id again when they next use it. */
void tables_forget_seen(struct tables *tables);
