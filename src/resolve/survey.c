#include "resolve/survey.h"

#include "target/peek.h"

static GBytes *copy_stack(const struct sighting *sighting)
{
	uint64_t address = sighting->cursor.sp - ARCH_RED_ZONE_BYTES;
	size_t size_bytes = MIN(sighting->stack_end - address, COPY_MAX_BYTES);
	void *bytes = g_malloc0(size_bytes);

	/* Without its memory, a stack still has its leaf. */
	peek_memory(sighting->tid, address, bytes, size_bytes);
	return g_bytes_new_take(bytes, size_bytes);
}

/* A wait takes its own stack when it ends; only one that is booked before that needs this. */
static bool needs_stack(struct catalog *catalog, const struct sighting *sighting, enum pass pass)
{
	return sighting->user_stack == sighting->stay && sighting->tid &&
	       !(pass == PASS_SEED && sighting->lock) && !catalog_stack(catalog, sighting->stay);
}

static void drop_copy(void *copy)
{
	g_bytes_unref(copy);
}

void survey_take(struct survey *survey, struct capture *capture, struct catalog *catalog,
		 enum pass first, enum pass second)
{
	g_autoptr(GArray) before = capture_survey(capture, first);
	uint64_t time_ns = capture_now_ns();

	survey->stays = g_hash_table_new_full(NULL, NULL, NULL, drop_copy);
	for (guint i = 0; i < before->len; i++) {
		const struct sighting *sighting = sighting_at(before, i);

		if (sighting->state != STRETCH_RUNNING)
			g_hash_table_insert(survey->stays, GSIZE_TO_POINTER(sighting->stay),
					    needs_stack(catalog, sighting, first)
						    ? copy_stack(sighting)
						    : NULL);
	}
	/* Seeding again mostly finds no one new. */
	survey->sightings = first == PASS_SEED && !before->len ? g_array_ref(before)
							       : capture_survey(capture, second);
	for (guint i = 0; i < survey->sightings->len; i++) {
		const struct sighting *sighting = sighting_at(survey->sightings, i);
		GBytes *bytes =
			g_hash_table_lookup(survey->stays, GSIZE_TO_POINTER(sighting->stay));
		struct stack_copy copy = { .address = sighting->cursor.sp - ARCH_RED_ZONE_BYTES };

		if (!bytes || !survey_is_still(survey, sighting))
			continue;
		copy.bytes = g_bytes_get_data(bytes, &copy.size_bytes);
		catalog_add_peek(catalog, sighting, time_ns, &copy);
		g_hash_table_insert(survey->stays, GSIZE_TO_POINTER(sighting->stay), NULL);
	}
}

void survey_clear(struct survey *survey)
{
	g_clear_pointer(&survey->sightings, g_array_unref);
	g_clear_pointer(&survey->stays, g_hash_table_unref);
}

bool survey_is_still(const struct survey *survey, const struct sighting *sighting)
{
	return sighting->state != STRETCH_RUNNING &&
	       g_hash_table_contains(survey->stays, GSIZE_TO_POINTER(sighting->stay));
}
