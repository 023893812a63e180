/* The last step of a command: a profile goes to its destination, and its warnings to the user. */
#pragma once

#include "cli/destination.h"
#include "cli/settings.h"

bool present_wants_color(enum color_choice choice, bool terminal);
/* The options of the settings, with the width and colour that suit the destination. */
struct output_options present_options(const struct settings *settings,
				      const struct destination *destination);

/*
 * Returns NULL unless the format shows a trend. The caller adds the slices to it, and gives it to
 * present_profile().
 */
struct trend *present_begin_trend(const struct settings *settings);
bool present_profile(const struct profile *profile, const struct trend *trend,
		     const struct settings *settings, struct destination *destination,
		     GError **error);

/*
 * A series writes one report after another, in a format that has_series. It gives each warning
 * once.
 */
struct series;

struct series *series_begin(const struct settings *settings, struct destination *destination,
			    GError **error);
void series_destroy(struct series *series);
typedef struct series series_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(series_t, series_destroy)
/* False once nothing more can be written. The caller ends with destination_commit(). */
bool series_add(struct series *series, const struct profile *profile);
