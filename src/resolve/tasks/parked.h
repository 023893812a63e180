/*
 * Goroutines that were waiting for a mutex before there were probes to see them begin. Each waits
 * until the probe at the end of its wait says otherwise. In a program that hangs, these are all.
 */
#pragma once

#include "resolve/tasks/task_stalls.h"
#include "resolve/rows/tallies.h"
#include "resolve/catalog/unwinding.h"

struct parked;

/* What it refers to must outlive it. */
struct parked *parked_create(struct catalog *catalog, struct tallies *tallies,
			     uint64_t min_wait_ns);
void parked_destroy(struct parked *parked);

/* Its wait counts from `time_ns`, or from the start of the slice if that is later. */
void parked_add(struct parked *parked, uint32_t pid, const struct parked_task *task,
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
/* Notes a wait that the probes saw begin, and that is still open as the slice ends. */
void parked_note_open_wait(struct parked *parked, const struct open_go_wait_record *record);
/* Returns a struct task_waiter for each task that still waits at the slice's end. Unref the array.
 */
GArray *parked_take_waiters(struct parked *parked, uint64_t end_ns);
