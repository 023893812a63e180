/* Finds the kernel's spin loops and slow paths, which the BPF programs know by address. */
#pragma once

#include "bpf/abi.h"
#include "symbols/kernel.h"

void ranges_find(const struct kernel_symbols *symbols, struct config *config);
