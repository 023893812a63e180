/* Where the JDK keeps its virtual threads: in sets, and in the pollers of their sockets. */
#pragma once

#include "runtimes/hotspot/hotspot_statics.h"

/* Appends the bins of the root container, and those of executors. Their keys are threads. */
void containers_list_bins(const struct java_statics *statics, struct java_heap *heap, GArray *bins);
/* Appends the bins of the StructuredTaskScopes that a thread has open. */
void containers_list_scope_bins(struct java_heap *heap, uint64_t thread, GArray *bins);
/* Whether the root container has the threads that are started outside any other. */
bool containers_have_all(const struct java_statics *statics, struct java_heap *heap);
/* Returns a table from threads to the descriptors that they poll, each plus one. */
GHashTable *containers_map_descriptors(const struct java_statics *statics, struct java_heap *heap);
