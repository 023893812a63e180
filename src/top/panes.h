/* Draws a view as text: a heading, one of the panes, and the keys. */
#pragma once

#include "top/view.h"

/* The text for screen_paint(), to be freed. It scrolls the view so that the cursor shows. */
char *panes_draw(struct view *view, struct screen_size size, int *marked);
