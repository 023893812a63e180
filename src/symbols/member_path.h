/* Spells the way to a lock inside a variable: ".shards[3].lock". */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>

/*
 * Appends to `path` the members and indexes that lead to a byte of the variable, and stops at a
 * lock. What is left over, or all with a NULL variable, is written "+0x38". Returns the offset in
 * the variable of what the path then names.
 */
uint64_t member_path_append(GString *path, Dwarf_Die *variable, uint64_t offset);
