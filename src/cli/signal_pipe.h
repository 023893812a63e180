/*
 * Signals and readable descriptors, behind the one descriptor that session_wait() watches.
 *
 * Signals are caught, not blocked: exec resets a handler, so an signal_pipe can be open before a
 * COMMAND starts, and it does not matter which thread a signal lands on. There is one signal_pipe
 * at a time.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct signal_pipe;

/* `signals` ends in 0. */
struct signal_pipe *signal_pipe_open(const int *signals, GError **error);
/* From here on those signals do nothing. */
void signal_pipe_close(struct signal_pipe *signal_pipe);
typedef struct signal_pipe signal_pipe_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(signal_pipe_t, signal_pipe_close)

int signal_pipe_fd(const struct signal_pipe *signal_pipe);
/* Until it is closed. */
void signal_pipe_add(struct signal_pipe *signal_pipe, int fd);
/* In order of arrival; 0 if there is none. */
int signal_pipe_take_signal(struct signal_pipe *signal_pipe);
