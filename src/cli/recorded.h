/* The first steps of the commands that read recordings. Each sets the error if it fails. */
#pragma once

#include "cli/destination.h"
#include "cli/settings.h"
#include "store/replay.h"

/* Works as destination_open() does, but never replaces one of the operands. */
struct destination *recorded_open_destination(const struct settings *settings, GError **error);
/* Opens `count` operands from `first` on, and checks that the options suit them. */
struct replay *recorded_open(const struct settings *settings, guint first, guint count,
			     GError **error);
/* Merges all the slices that are left. It adds them to the trend too, which may be NULL. */
struct profile *recorded_merge(struct replay *replay, struct trend *trend, GError **error);
/* Fails if the options ask for what the recording's probes did not measure. */
bool recorded_check_probes(const struct settings *settings, const struct profile *profile,
			   GError **error);
