/* The variables that user space sets. It fixes `config` before it loads the programs. */
#include "bpf/core/settings.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct config config = { .ring_bytes = 1 };
struct control control = { .salt = 1 };
