/* The lines of a text file, however it was saved: gzip or not, UTF-8 or UTF-16, any line ending. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define LINES_LIMIT_MIB 4

struct lines;

/* Takes the descriptor. `title` names the file in errors, and must outlive this. */
struct lines *lines_create(int fd, const char *title);
void lines_destroy(struct lines *lines);
typedef struct lines lines_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lines_t, lines_destroy)

/* Without its ending or a BOM; valid until the next call. NULL at the end, or with an error. */
char *lines_next(struct lines *lines, GError **error);
/* Of the line last returned, from 1. */
uint64_t lines_number(const struct lines *lines);
