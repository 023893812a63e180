/* The first steps of the commands that read recordings. */
#pragma once

#include "cli/destination.h"
#include "cli/settings.h"
#include "store/replay.h"

/* As destination_open(), but it never replaces one of the operands. */
struct destination *recorded_open_destination(const struct settings *settings, GError **error);
/* Opens `count` operands from `first` on, and checks that the options suit them. */
struct replay *recorded_open(const struct settings *settings, guint first, guint count,
			     GError **error);
/* All the slices that are left, as one. They are added to the trend too, which may be NULL. */
struct profile *recorded_merge(struct replay *replay, struct trend *trend, GError **error);
/* Fails if the options ask for what the recording's probes did not measure. */
bool recorded_check_probes(const struct settings *settings, const struct profile *profile,
			   GError **error);
