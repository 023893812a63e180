/* Node.js, whose locks are libc's. */
#include "runtimes/runtime.h"

const struct runtime runtime_node = { .internal = { "node libnode.*", "Builtin:*" } };
