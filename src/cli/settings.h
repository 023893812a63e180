/*
 * Holds all that the command line asks for. parser_read() fills it in, and commands only read it.
 */
#pragma once

#include "base/clock_time.h"
#include "capture/options.h"
#include "output/format.h"
#include "watch/options.h"

enum color_choice {
	COLOR_AUTO,
	COLOR_ALWAYS,
	COLOR_NEVER
};

/* Its strings are those of argv. */
struct settings {
	struct trace_options trace;
	struct view_options view;
	struct output_options output; /* color and width depend on the destination */
	struct watch_options watch;
	const struct format *format;
	const char *output_path;     /* or NULL */
	const char *title;	     /* of a flame graph; or NULL */
	const char *unit;	     /* of folded counts; or NULL */
	char *target_options;	     /* see struct output_options */
	GPtrArray *operands;	     /* of const char * */
	const char *locks_only;	     /* the name of one such option that was given, or NULL */
	uint64_t fail_over_ns;	     /* 0: no such gate */
	uint64_t from_ns;	     /* the stretch of a recording to read */
	uint64_t to_ns;		     /* 0: to its end */
	struct clock_time from_time; /* either may stand in for its offset */
	struct clock_time to_time;
	enum color_choice color;
	bool all;
	bool quiet;
	bool fail_on_deadlock;
	bool fail_on_stuck;
	bool fail_on_inversion;
	bool help;
	bool version;
};

/* Each is false, with a usage error, if options contradict each other. */
bool settings_check_trace(const struct settings *settings, GError **error);
bool settings_check_view(const struct settings *settings, GError **error);
/* The mode is that of the trace, or of a recording. */
bool settings_check_mode(const struct settings *settings, enum mode mode, GError **error);
void settings_clear(struct settings *settings);
typedef struct settings settings_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(settings_t, settings_clear)
