/* What a frame's colour stands for. A colour depends only on the frame, never on the run. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum flame_kind {
	FLAME_MIXED,
	/* Layers. */
	FLAME_USER_LOCK,
	FLAME_KERNEL_MUTEX,
	FLAME_SPINLOCK,
	/* Reasons. */
	FLAME_CPU,
	FLAME_PREEMPTED,
	FLAME_LOCK,
	FLAME_IO,
	FLAME_NETWORK,
	FLAME_PIPE,
	FLAME_SLEEP,
	FLAME_FAULT,
	FLAME_IDLE,
	FLAME_BLOCKED,
	FLAME_UNKNOWN,
	FLAME_OTHER,
	/* Kinds of code, where nothing else is known of a stack. */
	FLAME_USER_CODE,
	FLAME_KERNEL_CODE,
	FLAME_LIBRARY,
	FLAME_JIT,
	FLAME_INLINED,
	FLAME_WAKER,
	FLAME_LOCK_NAME,
	FLAME_KIND_COUNT,
};

/* Colours are 0xRRGGBB, and all light enough for dark text. */
const char *palette_label(enum flame_kind kind);
uint32_t palette_color(enum flame_kind kind);
/* The layer or reason that it stands for, or NULL. */
const char *palette_category(enum flame_kind kind);
/* The kind's colour, varied by the name so that neighbours differ. */
uint32_t palette_shade(enum flame_kind kind, const char *name, bool pale);
/* From blue at -1, all gone, to red at 1, all new. */
uint32_t palette_change(double change);

/* For the name of a layer or a reason. */
enum flame_kind palette_kind_of_category(const char *category);
/* By the marks of folded text, such as the suffix _[k]. */
enum flame_kind palette_kind_of_frame(const char *name);
/* The length of the name without such a suffix. */
uint32_t palette_bare_length(const char *name);
