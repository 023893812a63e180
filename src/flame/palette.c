/* One table gives each kind its label and colour, and the category or suffix that selects it. */
#include "flame/palette.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#define WHITE 0xffffff
#define UNCHANGED 0xe3e3e6
#define GREW 0xf4645a
#define SHRANK 0x5b9bf0
#define SHADES 8

static const struct {
	const char *label;
	uint32_t color;
	const char *category;
	const char *suffix;
} kinds[FLAME_KIND_COUNT] = {
	[FLAME_MIXED] = { "mixed", .color = 0xc9cdd4 },
	[FLAME_USER_LOCK] = { "user", 0xf7a145, .category = "user" },
	[FLAME_KERNEL_MUTEX] = { "kernel-mutex", 0xad94f2, .category = "kernel-mutex" },
	[FLAME_SPINLOCK] = { "spinlock", 0x48c4b0, .category = "spinlock" },
	[FLAME_CPU] = { "on the CPU", 0xf27b66, .category = "cpu" },
	[FLAME_PREEMPTED] = { "preempted", 0xe8cf4a, .category = "preempted" },
	[FLAME_LOCK] = { "lock", 0xf7a145, .category = "lock" },
	[FLAME_IO] = { "disk I/O", 0x62a4f2, .category = "io" },
	[FLAME_NETWORK] = { "network or poll", 0x48c4b0, .category = "network" },
	[FLAME_PIPE] = { "pipe", 0x8fca5c, .category = "pipe" },
	[FLAME_SLEEP] = { "sleep", 0xad94f2, .category = "sleep" },
	[FLAME_FAULT] = { "page fault", 0xee8bc0, .category = "fault" },
	[FLAME_IDLE] = { "idle", 0x9bb4c8, .category = "idle" },
	[FLAME_BLOCKED] = { "blocked", 0xd9739a, .category = "blocked" },
	[FLAME_UNKNOWN] = { "unknown", 0xb8b2d6, .category = "unknown" },
	[FLAME_OTHER] = { "other", 0xc2ab90, .category = "other" },
	[FLAME_USER_CODE] = { "user code", .color = 0xf7a145 },
	[FLAME_KERNEL_CODE] = { "kernel", 0xad94f2, .suffix = "_[k]" },
	[FLAME_LIBRARY] = { "system library", 0xe8cf4a, .suffix = "_[lib]" },
	[FLAME_JIT] = { "JIT", 0x8fca5c, .suffix = "_[j]" },
	[FLAME_INLINED] = { "inlined", 0x48c4b0, .suffix = "_[i]" },
	[FLAME_WAKER] = { "waker", 0x62a4f2, .suffix = "_[w]" },
	[FLAME_LOCK_NAME] = { "lock", .color = 0xf27b66 },
};

const char *palette_label(enum flame_kind kind)
{
	return kinds[kind].label;
}

const char *palette_category(enum flame_kind kind)
{
	return kinds[kind].category;
}

uint32_t palette_color(enum flame_kind kind)
{
	return kinds[kind].color;
}

static uint32_t blend(uint32_t from, uint32_t to, double part)
{
	uint32_t color = 0;

	for (int shift = 0; shift < 24; shift += 8) {
		double a = from >> shift & 0xff, b = to >> shift & 0xff;

		color |= (uint32_t)lround(a + (b - a) * part) << shift;
	}
	return color;
}

uint32_t palette_shade(enum flame_kind kind, const char *name, bool pale)
{
	return blend(kinds[kind].color, WHITE,
		     (pale ? 0.5 : 0) + 0.16 * (g_str_hash(name) % SHADES) / SHADES);
}

uint32_t palette_change(double change)
{
	return blend(UNCHANGED, change > 0 ? GREW : SHRANK, fabs(change));
}

enum flame_kind palette_kind_of_category(const char *category)
{
	for (enum flame_kind kind = 0; kind < FLAME_KIND_COUNT; kind++)
		if (kinds[kind].category && !strcmp(kinds[kind].category, category))
			return kind;
	return FLAME_OTHER;
}

enum flame_kind palette_kind_of_frame(const char *name)
{
	for (enum flame_kind kind = FLAME_KERNEL_CODE; kind < FLAME_KIND_COUNT; kind++)
		if (kinds[kind].suffix && g_str_has_suffix(name, kinds[kind].suffix))
			return kind;
	/* Not a namespace, as in lock::acquire. */
	return g_str_has_prefix(name, "lock:") && !g_str_has_prefix(name, "lock::")
		       ? FLAME_LOCK_NAME
		       : FLAME_USER_CODE;
}

uint32_t palette_bare_length(const char *name)
{
	const char *suffix = kinds[palette_kind_of_frame(name)].suffix;

	return strlen(name) - (suffix ? strlen(suffix) : 0);
}
