/*
 * lockprof has one domain of errors. A message is one line for the user, which gives the cause and
 * then the remedy. It is printed once, by main().
 */
#pragma once

#include <glib.h>

#define LOCKPROF_ERROR g_quark_from_static_string("lockprof")

/* The codes are exit statuses. */
enum {
	ERROR_FAILED = 1,
	ERROR_USAGE = 2
};

/* Both are false, so that a function can return them. */
#define fail(error, ...) (g_set_error(error, LOCKPROF_ERROR, ERROR_FAILED, __VA_ARGS__), false)
#define fail_usage(error, ...) (g_set_error(error, LOCKPROF_ERROR, ERROR_USAGE, __VA_ARGS__), false)
