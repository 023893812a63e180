/* Names a place in a program with strings of its own, which outlive the profile of its stack. */
#pragma once

#include "analysis/callers.h"

/* Both are untrusted, and NULL if they are unknown. */
struct place_name {
	char *where;  /* "fsync < cache_flush" */
	char *source; /* "cache.c:52" */
};

struct place_name place_name_of(struct callers callers);
void place_name_clear(struct place_name *name);
typedef struct place_name place_name_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(place_name_t, place_name_clear)
