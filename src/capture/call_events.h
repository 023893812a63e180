/*
 * The trace events of single system calls. With these, any other call costs a bit test in the
 * kernel, where the sys_enter tracepoint runs a program. They do not fire for 32-bit tasks.
 */
#pragma once

#include <stdbool.h>

struct call_events;

/* Returns NULL if they cannot be had. They need a mounted tracefs, or the right to mount one. */
struct call_events *call_events_open(void);
/* Attaches the two programs to all the events. False sets errno. */
bool call_events_attach(struct call_events *events, int enter_program_fd, int exit_program_fd);
/* Takes NULL too. It leaves a child behind for about a second, to close the events. */
void call_events_destroy(struct call_events *events);
