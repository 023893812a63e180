/* A folder of recordings that rotate, and that stay under a cap: the oldest make room. */
#pragma once

#include "profile/profile.h"
#include "watch/options.h"

struct archive;

/* Creates the folder if need be, and keeps a second `watch` out of it. */
struct archive *archive_open(const struct watch_options *options, GError **error);
void archive_close(struct archive *archive);
typedef struct archive archive_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(archive_t, archive_close)

/* After a failure it still works: the next slice begins a new file. */
bool archive_add(struct archive *archive, const struct profile *slice, GError **error);
/* Completes the current file, if there is one. */
bool archive_rotate(struct archive *archive, GError **error);

/* Of all its recordings, those of earlier runs too. */
uint64_t archive_size_bytes(const struct archive *archive);
