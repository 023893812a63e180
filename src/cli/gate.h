/* A gate turns a finding into an exit status: --fail-over, and the options --fail-on-*. */
#pragma once

#include "cli/settings.h"

static inline bool gate_is_set(const struct settings *settings)
{
	return settings->fail_on_deadlock || settings->fail_on_stuck ||
	       settings->fail_on_inversion || settings->fail_over_ns;
}

/* If what passes the filters trips a gate, prints why and returns STATUS_GATE. Else returns 0. */
int gate_status(const struct profile *profile, const struct settings *settings);
