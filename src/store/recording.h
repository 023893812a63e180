/* Writes a recording: the slices of one trace, in one SQLite file. See docs/recordings.md. */
#pragma once

#include "profile/profile.h"

struct recording;

/*
 * Finds out early whether `path` can be written. What is there stays until the first slice is
 * safely on disk, and is then replaced. Refuses a file that is still being recorded.
 */
struct recording *recording_open(const char *path, GError **error);
/* Closes it. Unless it was finished it reads as incomplete; with no slice, it leaves no file. */
void recording_destroy(struct recording *recording);
typedef struct recording recording_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(recording_t, recording_destroy)

/*
 * Commits a slice, or a profile merged from many; it is not needed afterwards. All must be of one
 * trace. After a failure the earlier slices still read, and the recording can only be destroyed.
 * Ignores SIGXFSZ from here on, so start any COMMAND first.
 */
bool recording_append(struct recording *recording, const struct profile *slice, GError **error);
/* Marks it as complete, and makes it one file, whoever is reading. It must have a slice. */
bool recording_finish(struct recording *recording, GError **error);

/* Returns its size on disk, including its log while it has one. */
uint64_t recording_size_bytes(const struct recording *recording);
