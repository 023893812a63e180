/* The virtual threads of JDK 21 and later, as tasks. */
#pragma once

#include "runtimes/task_list.h"

extern const struct task_reader hotspot_task_reader;
