/*
 * The tasks that wait for a lock (runtimes/tasks.h). The kernel side books the waits that its
 * probes saw begin. Those that began earlier are found in the runtime's memory, and booked here,
 * until the probe at a wait's end says that it is over. In a program that hangs, there are no
 * others. What a sampler of tasks sees is booked here too.
 */
#pragma once

#include "resolve/tasks/task_stalls.h"
#include "resolve/rows/long_waits.h"
#include "resolve/catalog/unwinding.h"

struct parked;

/* What it refers to must outlive it. */
struct parked *parked_create(struct resolver *resolver, struct tallies *tallies,
			     struct long_waits *long_waits, uint64_t min_wait_ns);
void parked_destroy(struct parked *parked);

/*
 * Adds a task that was found waiting. Its wait counts from `time_ns`, or from the start if that is
 * later.
 */
void parked_add(struct parked *parked, uint32_t pid, const struct parked_task *task,
		uint64_t time_ns);
/*
 * Ends the wait of the task that the record's id names. An id of 0 ends all of its process's waits.
 */
void parked_end(struct parked *parked, const struct record_header *record);
/* Nothing before this time counts. */
void parked_start(struct parked *parked, uint64_t start_ns);
/* Books a sample, or begins or ends a wait. */
void parked_add_sighting(struct parked *parked, uint32_t pid, struct task_sighting *sighting);
/* Call it for each tally of the kernel side, as the end of any wait shows a release of its lock. */
void parked_note_tally(struct parked *parked, const struct tally *tally);
/* Books all that are still waiting, as a slice ends. */
void parked_book(struct parked *parked, uint64_t end_ns, bool is_last);
/* Notes a wait that the probes saw begin, and that is still open as the slice ends. */
void parked_note_open_wait(struct parked *parked, const struct open_go_wait_record *record);
/*
 * Returns a struct task_waiter for each task that still waits at the slice's end. Unref the array.
 */
GArray *parked_take_waiters(struct parked *parked, uint64_t end_ns);
