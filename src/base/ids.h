/* Short lists of process, thread or CPU ids. Each is a GArray of uint32_t, in the order given. */
#pragma once

#include <stdint.h>

#include "base/each.h"

static inline GArray *ids_create(void)
{
	return g_array_new(false, false, sizeof(uint32_t));
}

static inline bool ids_contain(const GArray *ids, uint32_t id)
{
	FOR_EACH (const uint32_t, known, ids)
		if (*known == id)
			return true;
	return false;
}
