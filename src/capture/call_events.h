/*
 * The trace events of single system calls. With these, any other call costs a bit test in the
 * kernel, where the sys_enter tracepoint runs a program. They do not fire for 32-bit tasks.
 */
#pragma once

#include <stdbool.h>

struct call_events;

/* NULL if they cannot be had: that takes tracefs, mounted, or the right to mount it unseen. */
struct call_events *call_events_open(void);
bool call_events_attach(struct call_events *events, int enter_program_fd, int exit_program_fd);
void call_events_destroy(struct call_events *events);
