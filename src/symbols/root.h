/*
 * Opens files that a target controls. lockprof is root, so a path must not lead out of the
 * target's root directory, nor to a device or a pipe, which the mere opening can disturb or hang
 * on.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A process's root directory, held open so that it outlives the process. NULL is our own. */
struct root;

/* `known` lists the open roots, which processes share. NULL if the thread is gone. */
struct root *root_of_thread(GPtrArray *known, uint32_t tid);
struct root *root_ref(struct root *root);
void root_unref(struct root *root);

/* These return a descriptor for reading a regular file of bounded size, or -1. */
int root_open(const struct root *root, const char *path);
int root_open_temporary(const struct root *root, const char *name); /* in /tmp; not a link */
int root_reopen(int path_fd); /* closes `path_fd`, an O_PATH descriptor or -1 */
