/*
 * Starts a COMMAND, and holds it before its exec so that it can be traced from its first
 * instruction.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct launch;

/*
 * Forks a child that waits; it ends by itself if lockprof dies first. The COMMAND gets the signal
 * mask, dispositions and limits that lockprof has now. On failure `status` is 127 if the COMMAND
 * is not found, 126 if it cannot run, else 0.
 */
struct launch *launch_prepare(char *const *command, bool output_to_stderr, int *status,
			      GError **error);
uint32_t launch_pid(const struct launch *launch);
const char *launch_path(const struct launch *launch);
/* Lets the child exec, and returns once it has. `status` is as for launch_prepare(). */
bool launch_start(struct launch *launch, int *status, GError **error);

/*
 * Gives the COMMAND a grace period to end by itself. This is for a Ctrl-C at the terminal, which
 * has reached the COMMAND too: SIGTERM would cut its clean-up short.
 */
void launch_await(struct launch *launch);

/*
 * Reaps and frees. A COMMAND that still runs gets SIGTERM, and SIGKILL if it outlasts a grace
 * period; dying of these is no failure. Returns its failure as a shell gives it, or 0.
 */
int launch_finish(struct launch *launch);
