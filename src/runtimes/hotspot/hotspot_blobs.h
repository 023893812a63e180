/* A JVM's generated code is in blobs: compiled methods, stubs, and the interpreter. */
#pragma once

#include "runtimes/hotspot/hotspot_structs.h"
#include "symbols/arch.h"

/* False if the address is outside the JVM's code. `blob` is 0 where that is free. */
bool hotspot_find_blob(const struct hotspot *jvm, uint64_t address, uint64_t *blob);
/* To be freed; NULL for no blob. A compiled method's ends in "nmethod". */
char *hotspot_blob_name(const struct hotspot *jvm, uint64_t blob);
uint64_t hotspot_code_start(const struct hotspot *jvm, uint64_t blob);
bool hotspot_decode(const struct hotspot *jvm, uint64_t address, struct instruction *instruction);
