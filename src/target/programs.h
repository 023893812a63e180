/* Finds a running program by its name. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * Appends the pid of its first process to `pids`, and with `with_workers` those of all. It fails,
 * with the remedy, if there is none, or if there are several of which none has started the others.
 */
bool programs_find(const char *name, bool with_workers, GArray *pids, GError **error);
