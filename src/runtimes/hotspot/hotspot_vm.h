/* A running JVM: its threads, and the objects that they lock. */
#pragma once

#include "runtimes/hotspot/hotspot_structs.h"

extern const struct vm_reader hotspot_reader;

/* What programmers call the class of an announced object, to be freed; or NULL. */
char *hotspot_name_object(const struct announced_lock *lock);
/* The holder of the monitor or the lock that a sleeping thread waits for. */
struct owner hotspot_find_owner(const struct announced_lock *lock,
				const struct thread_snapshot *waiter);
