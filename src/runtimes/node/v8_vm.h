/* The reader of V8's frames. */
#pragma once

#include "runtimes/vm.h"

extern const struct vm_reader v8_reader;
