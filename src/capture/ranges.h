/* Finds the kernel's spin loops and slow paths, which the BPF programs know by address. */
#pragma once

#include "bpf/abi.h"
#include "symbols/kernel.h"

/* Fills in the config's ranges and `folio_waker`. A function that has no symbol is left out. */
void ranges_find(const struct kernel_symbols *symbols, struct config *config);
