/*
 * The kernel's own monotonic clock, which stamps what BPF programs and perf events report.
 *
 * In a time namespace, a process's CLOCK_MONOTONIC is shifted from it by a fixed offset. So a time
 * that is compared with an event's must come from here, and not from clock_gettime() or GLib.
 */
#pragma once

#include <stdint.h>

uint64_t kernel_clock_now_ns(void);
/* The same moment as g_get_monotonic_time() has it, which is what g_cond_wait_until() takes. */
int64_t kernel_clock_to_glib_us(uint64_t time_ns);
