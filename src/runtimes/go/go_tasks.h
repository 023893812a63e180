/* Lists the goroutines of a Go program, with the holders of the locks that they wait for. */
#pragma once

#include "runtimes/task_list.h"

extern const struct task_reader go_task_reader;
