/* The last step of a command: a profile goes to its destination, and its warnings to the user. */
#pragma once

#include "cli/destination.h"
#include "cli/settings.h"

bool present_profile(const struct profile *profile, const struct settings *settings,
		     struct destination *destination, GError **error);
