/* Lists asyncio's tasks, and the callbacks that its event loops are late for. */
#pragma once

#include "runtimes/task_list.h"

extern const struct task_reader asyncio_reader;
