/*
 * Checks and describes the processes and threads that the user named, and tells when they have
 * ended.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct targets;

/* Both arrays are of uint32_t and may be empty. Fails, with the remedy, for a wrong id. */
struct targets *targets_open(const GArray *pids, const GArray *tids, GError **error);
void targets_destroy(struct targets *targets);

/* For people: "shop (pid 4121)", "worker (tid 4123)", "3 processes", "the whole system". */
const char *targets_description(const struct targets *targets);
/* The processes that the targets are, or belong to (of uint32_t). Empty for the whole system. */
const GArray *targets_processes(const struct targets *targets);

/* Readable when a process may have ended. The end of a thread shows only in targets_ended(). */
int targets_fd(const struct targets *targets);
/* True once the last target is gone, even if its id is in use again. Never for the whole system. */
bool targets_ended(struct targets *targets);
