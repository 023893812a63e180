/* What a trace measures. Sources combine freely; a mode is a preset of them, and a view. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum source {
	SOURCE_USER_WAITS = 1 << 0,   /* waits for user locks, and their releases */
	SOURCE_KERNEL_WAITS = 1 << 1, /* the same for the kernel's locks */
	SOURCE_HOLDERS = 1 << 2,      /* each thread's recent past, to say what holders did */
	SOURCE_OFFCPU = 1 << 3,	      /* all time off the CPU */
	SOURCE_ONCPU = 1 << 4,	      /* CPU samples, as time */
};

#define SOURCE_WAITS (SOURCE_USER_WAITS | SOURCE_KERNEL_WAITS)

enum mode {
	MODE_LOCKS,
	MODE_OFFCPU,
	MODE_ONCPU,
	MODE_WALL,
	MODE_COUNT
};

enum mode_view {
	VIEW_OF_LOCKS, /* locks, ranked by their waits */
	VIEW_OF_TIMES, /* stacks, ranked by their time */
};

struct mode_info {
	uint32_t sources;
	enum mode_view view;
	const char *subject; /* of its reports */
};

extern const char *const mode_names[MODE_COUNT];
extern const struct mode_info mode_infos[MODE_COUNT];

/* Whether it has any of these sources. */
static inline bool mode_has(enum mode mode, uint32_t sources)
{
	return mode_infos[mode].sources & sources;
}

static inline bool mode_shows_locks(enum mode mode)
{
	return mode_infos[mode].view == VIEW_OF_LOCKS;
}

/* The mode that shows the times of `mode`, if it has any, and those of this source. */
enum mode mode_with_times(enum mode mode, enum source source);
