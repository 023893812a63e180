/*
 * Signals and readable descriptors, behind the one descriptor that session_wait() watches.
 *
 * Signals are caught, not blocked: exec resets a handler, so an inbox can be open before a COMMAND
 * starts, and it does not matter which thread a signal lands on. There is one inbox at a time.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct inbox;

/* `signals` ends in 0. */
struct inbox *inbox_open(const int *signals, GError **error);
/* From here on those signals do nothing. */
void inbox_close(struct inbox *inbox);
typedef struct inbox inbox_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(inbox_t, inbox_close)

int inbox_fd(const struct inbox *inbox);
/* Until it is closed. */
void inbox_add(struct inbox *inbox, int fd);
/* In order of arrival; 0 if there is none. */
int inbox_take_signal(struct inbox *inbox);
