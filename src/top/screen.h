/* The terminal: the only user of ncurses. It is restored on a crash too. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* A key is a Unicode character, or one of these. */
enum {
	PRESS_ENTER = '\n',
	PRESS_ESCAPE = 0x1b,
	PRESS_ERASE = 0x7f,
	PRESS_UP = 0x110000,
	PRESS_DOWN,
	PRESS_LEFT,
	PRESS_RIGHT,
	PRESS_PAGE_UP,
	PRESS_PAGE_DOWN,
	PRESS_HOME,
	PRESS_END,
	PRESS_OTHER,
};

struct screen_size {
	int width;
	int height;
};

struct screen;

/* NULL unless standard output is a terminal that can move its cursor. It draws nothing yet. */
struct screen *screen_open(void);
void screen_close(struct screen *screen);

int screen_fd(const struct screen *screen);
bool screen_is_gone(const struct screen *screen);
bool screen_has_unicode(const struct screen *screen);
/* Takes the terminal over, if it has not yet, and follows its size. */
struct screen_size screen_measure(struct screen *screen);
/* 0 if there is none. */
gunichar screen_take_key(struct screen *screen);

/* `text` is as a page writes it in colour. Line `marked`, unless -1, is the cursor's. */
void screen_paint(struct screen *screen, const char *text, int marked, bool color);
