/* Which methods, inlined into each other, a place in a compiled method is in. */
#pragma once

#include "runtimes/hotspot/hotspot_structs.h"

/* Both give an array of const struct frame *, innermost first, for the caller to free. */
GPtrArray *hotspot_scopes_at(struct hotspot *jvm, uint64_t blob, uint64_t address);
/* For the return address of a call that releases a monitor. */
GPtrArray *hotspot_scopes_of_unlock(struct hotspot *jvm, uint64_t blob, uint64_t return_address);
