/* A flame graph as one SVG file. */
#pragma once

#include "output/html/flame.h"

/* More frames would make a file that is slow to open. */
#define SVG_MOST_FRAMES 50000

/* The title and the remark, which follows the total, are untrusted. */
void svg_draw(FILE *out, const struct flame *flame, const char *title, const char *remark);
