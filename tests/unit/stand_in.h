/*
 * Stands in for libbpf's <bpf/bpf_helpers.h>, so that bpf/core compiles as ordinary C. There is one
 * CPU, its clock is set by the test, and each table is plain memory.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SEC(name)
#define __weak __attribute__((weak))
#define __noinline
/* As in libbpf, a number is the length of an array that a member points to. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration cannot be put in parentheses.
#define __uint(name, number) char(*name)[number]

#define barrier() __asm__ volatile("" ::: "memory")
#define barrier_var(variable) (void)(variable)

extern uint64_t stand_in_now_ns;

/* Returns NULL past the end of the table, which is made at its first use. */
void *stand_in_lookup(const char *table, uint32_t index, size_t value_bytes, size_t count);
/* Returns the memory of a table and its size, or NULL. The name is as written, such as "&ring". */
void *stand_in_table(const char *table, size_t *size_bytes);
/* Empties every table. */
void stand_in_reset(void);

#define bpf_map_lookup_elem(map, key)                                                              \
	stand_in_lookup(#map, *(key), sizeof(*(map)->value_size), sizeof(*(map)->max_entries))
#define bpf_ktime_get_ns() stand_in_now_ns
#define bpf_get_smp_processor_id() 0
#define bpf_probe_read_kernel(to, size_bytes, from) memcpy(to, from, size_bytes)
