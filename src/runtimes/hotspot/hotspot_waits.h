/* What a virtual thread's stack says of its wait. */
#pragma once

#include "runtimes/task_list.h"

struct java_wait {
	enum task_wait wait; /* TASK_OTHER if no frame says */
	bool is_reader;
	bool has_timeout;
	bool is_in_synchronizer; /* It queues for an AbstractQueuedSynchronizer, to have it alone.
				  */
	bool is_jdks_own;
};

/* The stack keeps the result. */
const struct java_wait *java_wait_of(struct task_stack *stack);
