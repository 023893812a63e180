/*
 * An event loop is a lock that each callback holds. Its waiters are the work that is ready while
 * its thread is away from the poll: requests that lie unread in sockets, and whatever the runtime
 * lists as ready, such as timers that are due.
 */
#pragma once

#include "resolve/tasks/task_ledger.h"

/* Remembers which threads are loops, and which sockets they leave unread on purpose. */
struct event_loops;

struct event_loops *event_loops_create(void);
void event_loops_destroy(struct event_loops *loops);

/*
 * Books the requests that loops keep waiting at a census. `scenes` is of struct task_scene, and
 * `at_locks` is a set of the snapshots that wait for a lock, which is then what holds the loop up.
 */
void event_loops_look(struct event_loops *loops, const GArray *scenes, GHashTable *at_locks);

/* Books the ready tasks of a list. `task_ns` is the time that each stands for. */
void event_loops_add_tasks(struct event_loops *loops, const struct task_scene *scene,
			   const struct task_list *list, const char *tasks, uint64_t task_ns);

/* Whether any has kept work waiting at the census of this time. */
bool event_loops_are_late(const struct event_loops *loops, uint64_t time_ns);
/* Adds a stall for each loop that has not come back to its poll for most of the window. */
void event_loops_find_stalls(struct event_loops *loops, struct task_ledger *ledger,
			     uint64_t window_ns, uint64_t end_ns);
