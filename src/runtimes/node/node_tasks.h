/* The reader of Node's queued requests and overdue timers. */
#pragma once

#include "runtimes/runtime.h"

extern const struct task_reader node_task_reader;
extern const struct lock_kind kind_libuv_pool;
