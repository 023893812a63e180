/* Node.js. Its locks are libc's, so this only marks its own frames as not being the program's. */
#include "runtimes/runtime.h"

const struct runtime runtime_node = { .internal = { "node libnode.*", "Builtin:*" } };
