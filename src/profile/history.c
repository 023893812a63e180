/*
 * Merges each slice in, and then bounds all that could grow: rows, mappings, deadlocks and
 * warnings.
 */
#include "profile/history.h"

#include "profile/copy.h"
#include "profile/trim.h"

#define ENTRIES_PER_ROW 50
#define LEAST_ROWS 16
#define NOTES_KEPT 32
#define MAPPINGS_KEPT 1024

uint32_t history_rows(uint32_t max_entries)
{
	return MAX(max_entries / ENTRIES_PER_ROW, LEAST_ROWS);
}

/* Drops the oldest deadlocks or else warnings, once they have piled up. True if it did. */
static bool drop_old_notes(struct profile *history)
{
	if (history->deadlocks->len >= 2 * NOTES_KEPT)
		g_ptr_array_remove_range(history->deadlocks, 0,
					 history->deadlocks->len - NOTES_KEPT);
	else if (history->warnings->len >= 2 * NOTES_KEPT)
		g_array_remove_range(history->warnings, 0, history->warnings->len - NOTES_KEPT);
	else
		return false;
	return true;
}

/* A lock that short-lived processes share gains a mapping with each of them. */
static void drop_old_mappings(struct profile *history)
{
	for (guint i = 0; i < history->locks->len; i++) {
		GArray *mappings = ((struct lock *)history->locks->pdata[i])->mappings;

		if (mappings && mappings->len > MAPPINGS_KEPT)
			g_array_remove_range(mappings, 0, mappings->len - MAPPINGS_KEPT);
	}
}

struct profile *history_add(struct profile *history, const struct profile *slice, uint32_t max_rows)
{
	if (!history)
		history = profile_create(slice->mode);
	profile_merge(history, slice);
	drop_old_mappings(history);
	if (drop_old_notes(history)) {
		/* Only a copy is rid of the strings and stacks that they had interned. */
		g_autoptr(profile_t) former = history;

		history = profile_create(former->mode);
		profile_merge(history, former);
	}
	return profile_trim(history, max_rows);
}
