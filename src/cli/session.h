/*
 * Runs one trace from start to end, with its targets, the signals that end it, and the progress
 * line. Call session_open(), then session_wait() until the last slice, and then session_close().
 */
#pragma once

#include "capture/options.h"

struct session_options {
	const struct trace_options *trace;
	bool progress; /* keep a line up to date on standard error */
	bool command_output_to_stderr;
};

struct session;

/*
 * Begins to trace. From here on SIGINT, SIGTERM and SIGHUP are blocked, and end the trace. On
 * failure the error's code is the exit status, which is 126 or 127 if the COMMAND could not run.
 */
struct session *session_open(const struct session_options *options, GError **error);

enum session_event {
	SESSION_SLICE,
	SESSION_LAST_SLICE,
	SESSION_INPUT, /* there is no slice yet */
};

/*
 * Works until a slice is ready, which the caller destroys, or until `fd` (or -1) is readable.
 * Slices end on time even between two calls.
 */
enum session_event session_wait(struct session *session, int fd, struct profile **slice);
/* Each ends the present slice at once; after session_stop(), it is the last. */
void session_cut(struct session *session);
void session_stop(struct session *session);
/* Slices that ended before a cut may wait their turn. True until the cut one has been returned. */
bool session_is_cutting(const struct session *session);

/* Ends a COMMAND that still runs. Returns its failure as a shell gives it, or 0. */
int session_close(struct session *session);
