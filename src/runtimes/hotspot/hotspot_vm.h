/* A running JVM: its threads, and the objects that they lock. */
#pragma once

#include "runtimes/hotspot/hotspot_structs.h"

extern const struct vm_reader hotspot_reader;
extern const struct lock_kind hotspot_monitor_kind;
extern const struct lock_kind hotspot_lock_kind;

/* A monitor that another thread made of a fast lock does not know its owner. */
#define ANONYMOUS_OWNER 1
/* Before, the elements of an array began at a whole word. */
#define FIRST_WITH_PACKED_ARRAYS 23

/* Returns the process's JVM, with a new reading of its memory; or NULL until it can be read. */
struct hotspot *hotspot_of(struct space *space);
/* Of uint64_t: each JavaThread, the oldest first. */
GArray *hotspot_list_threads(const struct hotspot *jvm);
/* The java.lang.Thread of a JavaThread. */
uint64_t hotspot_thread_object(const struct hotspot *jvm, uint64_t thread);
uint64_t hotspot_class_of(const struct hotspot *jvm, uint64_t object);
/* `object` is the monitor's. A carrier owns those of the virtual thread that it runs. */
bool hotspot_owns_monitor(const struct hotspot *jvm, uint64_t thread, uint64_t monitor,
			  uint64_t object);

/* Both give what programmers call the class of an object, to be freed; or NULL. */
char *hotspot_name_lock(const struct hotspot *jvm, uint64_t object, uint64_t class);
char *hotspot_name_object(const struct announced_lock *lock);
/* The holder of the monitor or the lock that a sleeping thread waits for. */
struct owner hotspot_find_owner(const struct announced_lock *lock,
				const struct thread_snapshot *waiter);
