/*
 * Node.js. Its locks are libc's, but for libuv's pool and those that a program makes of
 * Atomics.wait.
 */
#include "runtimes/node/node_tasks.h"
#include "runtimes/node/v8_vm.h"

/* Each thread sleeps on a condition variable of its own, whichever word it waits for. */
static const struct lock_kind atomics_wait = { "condvar", "Atomics.wait", .idle = true,
					       .may_be_lock = true, .identity = IDENTITY_PLACE };

static const struct frame_rule rules[] = {
	{ "v8::internal::FutexEmulation::Wait* v8::internal::DoWait v8::internal::Builtin_AtomicsWait",
	  .over = { &kind_condvar, &kind_queued_condvar }, .kind = &atomics_wait },
	{ 0 },
};

const struct runtime runtime_node = {
	.kinds = (const struct lock_kind *const[]){ &kind_libuv_pool, NULL },
	.rules = rules,
	.internal = { "node libnode.*", "Builtin:* uv_run uv__*" },
	.well_exported = "libuv.so*",
	.vm_reader = &v8_reader,
	.task_reader = &node_task_reader,
};
