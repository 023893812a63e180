/* --fail-over, and the options that begin with --fail-on. */
#pragma once

#include "cli/settings.h"

static inline bool gate_is_set(const struct settings *settings)
{
	return settings->fail_on_deadlock || settings->fail_on_stuck ||
	       settings->fail_on_inversion || settings->fail_over_ns;
}

/* STATUS_GATE, with the reason on standard error, if what passes the filters trips one; else 0. */
int gate_status(const struct profile *profile, const struct settings *settings);
