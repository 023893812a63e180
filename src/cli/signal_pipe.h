/*
 * Puts signals and readable descriptors behind the one descriptor that session_wait() watches.
 *
 * Signals are caught, and not blocked. Since exec resets a handler, this can be open before a
 * COMMAND starts, and it does not matter which thread a signal lands on. Only one may be open at a
 * time.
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
/* Makes the pipe's descriptor readable whenever `fd` is, until `fd` is closed. */
void signal_pipe_add(struct signal_pipe *signal_pipe, int fd);
/* Returns the signals in order of arrival, and 0 when there is none. */
int signal_pipe_take_signal(struct signal_pipe *signal_pipe);
