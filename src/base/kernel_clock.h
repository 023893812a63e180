/*
 * The kernel's own monotonic clock, which stamps what BPF programs and perf events report.
 *
 * In a time namespace, a process's CLOCK_MONOTONIC is shifted from it by a fixed offset. So a time
 * that is compared with an event's must come from here, and not from clock_gettime() or GLib.
 */
#pragma once

#include <stdint.h>

uint64_t kernel_clock_now_ns(void);
/* These return the CPU time that the calling thread, and its whole process, have used. */
uint64_t kernel_clock_thread_ns(void);
uint64_t kernel_clock_process_ns(void);
/* Returns the offset that the text of a timens_offsets file gives, or 0 for NULL. */
int64_t kernel_clock_parse_offset_ns(const char *text);
