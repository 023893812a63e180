/*
 * Where a result goes. A regular file is replaced whole or not at all; a symbolic link stays, and
 * its target is replaced; a device, a FIFO or an open descriptor is written in place.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct destination;

/* Finds out early whether it can be written, and creates nothing. NULL or "-": standard output. */
struct destination *destination_open(const char *path, GError **error);
/* Drops what was not committed. */
void destination_destroy(struct destination *destination);
typedef struct destination destination_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(destination_t, destination_destroy)

bool destination_is_stdout(const struct destination *destination);
/* Returns the width in columns, or 0 unless it is a terminal. */
uint32_t destination_width(const struct destination *destination);

/* Call this before destination_begin(). A regular file is then made as DRAFT_PRIVATE says. */
void destination_make_private(struct destination *destination);
/* Ignores SIGPIPE and SIGXFSZ from here on, so start any COMMAND first. It owns the stream. */
FILE *destination_begin(struct destination *destination, GError **error);
/* Sends on what was written so far. False once no more can be; destination_commit() says why. */
bool destination_flush(struct destination *destination);
/* Reports the first failed write. A reader that went away, as `head` does, is no failure. */
bool destination_commit(struct destination *destination, GError **error);
