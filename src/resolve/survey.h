/* Looks at every followed thread twice, and in between takes the stacks of those that sleep. */
#pragma once

#include "capture/capture.h"
#include "resolve/catalog.h"

struct survey {
	GArray *sightings; /* of struct sighting, from the second pass */
	GHashTable *stays; /* from the first */
};

void survey_take(struct survey *survey, struct capture *capture, struct catalog *catalog,
		 enum pass first, enum pass second);
void survey_clear(struct survey *survey);
typedef struct survey survey_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(survey_t, survey_clear)

/* Whether the thread has been off the CPU since before the first pass. */
bool survey_is_still(const struct survey *survey, const struct sighting *sighting);

static inline struct sighting *sighting_at(const GArray *sightings, guint index)
{
	return &g_array_index(sightings, struct sighting, index);
}
