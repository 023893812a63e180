/* One trace from start to end: the targets, the signals that end it, and the progress line. */
#pragma once

#include "capture/options.h"

struct session_options {
	const struct trace_options *trace;
	bool progress; /* keep a line up to date on standard error */
	bool command_output_to_stderr;
};

struct session_result {
	struct profile *profile; /* the caller destroys it */
	int command_status;	 /* the COMMAND's failure, as a shell gives it; else 0 */
};

/* On failure there is no profile, and command_status is 126 or 127 if the COMMAND did not run. */
bool session_run(const struct session_options *options, struct session_result *result,
		 GError **error);
