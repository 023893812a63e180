/* Searches arrays of structs that are in order of their first member, a 64-bit address. */
#pragma once

#include <glib.h>

#include "base/arithmetic.h"

static inline int sorted_compare(const void *left, const void *right)
{
	return ascending(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* How many elements begin at or before the address. */
static inline guint sorted_count_up_to(GArray *array, uint64_t address)
{
	size_t element_bytes = g_array_get_element_size(array);
	guint low = 0, high = array->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (sorted_compare(array->data + middle * element_bytes, &address) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* For elements whose second member is their end: the one that holds the address, or NULL. */
static inline void *sorted_find(GArray *array, uint64_t address)
{
	size_t count = sorted_count_up_to(array, address);
	uint64_t *element;

	if (!count)
		return NULL;
	element = (uint64_t *)(array->data + (count - 1) * g_array_get_element_size(array));
	return address < element[1] ? element : NULL;
}
