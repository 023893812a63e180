/*
 * Goroutines that were waiting for a mutex before there were probes to see them begin. Each waits
 * until the probe at the end of its wait says otherwise. In a program that hangs, these are all.
 */
#pragma once

#include "resolve/hangs/go_stalls.h"
#include "resolve/rows/tallies.h"
#include "resolve/catalog/unwinding.h"
#include "runtimes/go/go_sync.h"

struct parked;

/* What it refers to must outlive it. */
struct parked *parked_create(const struct unwinder *unwinder, struct tallies *tallies,
			     uint64_t min_wait_ns);
void parked_destroy(struct parked *parked);

/* Its wait counts from `time_ns`, or from the start of the slice if that is later. */
void parked_add(struct parked *parked, uint32_t pid, const struct parked_goroutine *goroutine,
		uint64_t time_ns);
/* For a RECORD_GOROUTINE. With an id of 0, all of that process's waits end. */
void parked_end(struct parked *parked, const struct record_header *record);
/* Nothing before this time counts. */
void parked_start(struct parked *parked, uint64_t start_ns);
/* The probes have been taken out, so an end may go unseen: no later time counts. For any thread. */
void parked_lose_sight(struct parked *parked, uint64_t time_ns);
/* Whether that has happened, and so the list is out of date. */
bool parked_has_lost_sight(const struct parked *parked);
/* Empties the list for a new one, now that the probes are back. */
void parked_regain_sight(struct parked *parked);
/* For each tally of the kernel side's: the end of any wait shows that its lock has been released.
 */
void parked_note_tally(struct parked *parked, const struct tally *tally);
/* Books all that are still waiting, as a slice ends. */
void parked_book(struct parked *parked, uint64_t end_ns, bool is_last);
/* Appends all that are known to be still waiting then, to an array of struct go_waiter. */
void parked_list(struct parked *parked, uint64_t end_ns, GArray *waiters);
