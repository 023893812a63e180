/* Reads folded stacks: on each line, frames between semicolons, white space, and a count. */
#pragma once

#include "flame/tree.h"

#define READER_LIMIT_DEPTH 4096

/*
 * Takes the descriptor. `title` names the file in errors. If every line has two counts, the tree is
 * a comparison. `warning` may get a sentence, to be freed.
 */
struct flame_tree *flame_read_folded(int fd, const char *title, char **warning, GError **error);
