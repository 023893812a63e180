/*
 * Keeps a profile's inversions of lock order. One fault in the code may show on many locks, so an
 * inversion is dropped if one that is no longer has the same places, and replaces any that is
 * longer.
 */
#include <string.h>

#include "base/each.h"
#include "profile/profile.h"

/* A function that takes two locks in the order of its arguments has one fault, whoever calls it. */
#define COMPARED_CALLERS 2

static bool is_same_place(const struct stack *a, const struct stack *b)
{
	uint32_t i = 0, j = 0;

	for (int callers = 0; callers < COMPARED_CALLERS; callers++, i++, j++) {
		while (i < a->depth && a->frames[i]->plumbing)
			i++;
		while (j < b->depth && b->frames[j]->plumbing)
			j++;
		if (i >= a->depth || j >= b->depth)
			return i >= a->depth && j >= b->depth;
		if (a->frames[i] != b->frames[j])
			return false;
	}
	return true;
}

/* An array's elements are alike, and so are locks that are named after their callers. */
static bool are_alike(const struct lock *a, const struct lock *b)
{
	size_t length = strcspn(a->info.name, "[ +");

	return length == strcspn(b->info.name, "[ +") &&
	       !strncmp(a->info.name, b->info.name, length);
}

static bool has_places_of(const struct order_edge *edges, size_t count, const GArray *others)
{
	FOR_EACH (const struct order_edge, other, others) {
		size_t i = 0;

		while (i < count && !(are_alike(edges[i].held, other->held) &&
				      is_same_place(edges[i].stack, other->stack) &&
				      is_same_place(edges[i].held_stack, other->held_stack)))
			i++;
		if (i == count)
			return false;
	}
	return true;
}

static bool is_wanted(struct profile *profile, const struct order_edge *edges, size_t count)
{
	FOR_EACH_POINTER (const GArray, known, profile->inversions)
		if (known->len <= count && has_places_of(edges, count, known))
			return false;
	if (profile->inversions->len < INVERSIONS_KEPT)
		return true;
	profile_warn(profile, "only the first %d inversions are kept", INVERSIONS_KEPT);
	return false;
}

void profile_add_inversion(struct profile *profile, const struct order_edge *edges, size_t count)
{
	GArray *inversion;

	if (!is_wanted(profile, edges, count))
		return;
	inversion = g_array_sized_new(false, false, sizeof(*edges), count);
	g_array_append_vals(inversion, edges, count);
	for (guint i = profile->inversions->len; i--;) {
		const GArray *known = profile->inversions->pdata[i];

		if (known->len > count &&
		    has_places_of((const void *)known->data, known->len, inversion))
			g_ptr_array_remove_index(profile->inversions, i);
	}
	g_ptr_array_add(profile->inversions, inversion);
}
