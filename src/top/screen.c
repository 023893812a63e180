/*
 * ncurses is started at the first drawing. Text arrives with a page's colour codes, which are
 * turned into attributes. A handler for crashes restores the terminal from codes saved beforehand.
 */
#include "top/screen.h"

#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <term.h>

#define ESCAPE_DELAY_MS 25
#define CTRL_L 0x0c
#define SGR_BOLD 1
#define SGR_DIM 2
#define SGR_FIRST_COLOR 30

struct screen {
	FILE *keys;
	SCREEN *curses; /* NULL until it is first needed */
};

/* What a signal handler needs to undo ncurses, which it may not call. */
static struct {
	struct termios modes;
	char codes[256];
} rescue;

static void on_crash(int number)
{
	G_GNUC_UNUSED ssize_t ignored = write(STDOUT_FILENO, rescue.codes, strlen(rescue.codes));

	tcsetattr(STDOUT_FILENO, TCSANOW, &rescue.modes);
	raise(number);
}

static void handle_crashes(void (*handler)(int))
{
	static const int crashes[] = { SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP };
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESETHAND };

	for (size_t i = 0; i < G_N_ELEMENTS(crashes); i++)
		sigaction(crashes[i], &action, NULL);
}

static bool can_move_cursor(void)
{
	static const char *const undoing[] = { "sgr0", "cnorm", "rmkx", "rmcup" };
	int status;

	if (setupterm(NULL, STDOUT_FILENO, &status) != OK)
		return false;

	bool can = tigetstr("cup");

	for (size_t i = 0; i < G_N_ELEMENTS(undoing); i++)
		if (tigetstr(undoing[i]))
			g_strlcat(rescue.codes, tigetstr(undoing[i]), sizeof(rescue.codes));
	del_curterm(cur_term);
	return can;
}

struct screen *screen_open(void)
{
	if (tcgetattr(STDOUT_FILENO, &rescue.modes) || !can_move_cursor())
		return NULL;

	int fd = isatty(STDIN_FILENO) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
				      : open("/dev/tty", O_RDONLY | O_CLOEXEC);
	FILE *keys = fd < 0 ? NULL : fdopen(fd, "r");

	if (!keys)
		return NULL;
	setlocale(LC_CTYPE, "");
	return g_memdup2(&(struct screen){ .keys = keys }, sizeof(struct screen));
}

void screen_close(struct screen *screen)
{
	if (screen->curses) {
		endwin();
		delscreen(screen->curses);
		handle_crashes(SIG_DFL);
		/* The handlers that ncurses leaves would touch what it has freed. */
		signal(SIGINT, SIG_DFL);
		signal(SIGTERM, SIG_DFL);
		signal(SIGTSTP, SIG_DFL);
	}
	fclose(screen->keys);
	g_free(screen);
}

int screen_fd(const struct screen *screen)
{
	return fileno(screen->keys);
}

bool screen_is_gone(const struct screen *screen)
{
	struct pollfd keys = { .fd = screen_fd(screen) };

	return poll(&keys, 1, 0) > 0;
}

bool screen_has_unicode(G_GNUC_UNUSED const struct screen *screen)
{
	return !strcmp(nl_langinfo(CODESET), "UTF-8");
}

static void take_over(struct screen *screen)
{
	handle_crashes(on_crash);
	screen->curses = newterm(NULL, stdout, screen->keys);
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	if (start_color() == OK && use_default_colors() == OK)
		for (short color = COLOR_RED; color <= COLOR_WHITE; color++)
			init_pair(color, color, -1);
}

struct screen_size screen_measure(struct screen *screen)
{
	struct winsize size;

	if (!screen->curses)
		take_over(screen);
	if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row && size.ws_col &&
	    is_term_resized(size.ws_row, size.ws_col))
		resizeterm(size.ws_row, size.ws_col);
	return (struct screen_size){ COLS, LINES };
}

static gunichar translate(wint_t code)
{
	static const gunichar keys[][2] = {
		{ KEY_UP, PRESS_UP },	      { KEY_DOWN, PRESS_DOWN },
		{ KEY_LEFT, PRESS_LEFT },     { KEY_RIGHT, PRESS_RIGHT },
		{ KEY_PPAGE, PRESS_PAGE_UP }, { KEY_NPAGE, PRESS_PAGE_DOWN },
		{ KEY_HOME, PRESS_HOME },     { KEY_END, PRESS_END },
		{ KEY_ENTER, PRESS_ENTER },   { KEY_BACKSPACE, PRESS_ERASE },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		if (keys[i][0] == code)
			return keys[i][1];
	return PRESS_OTHER;
}

gunichar screen_take_key(struct screen *screen)
{
	wint_t code;
	int kind = screen->curses ? get_wch(&code) : ERR;

	if (kind == ERR)
		return 0;
	if (kind == KEY_CODE_YES)
		return translate(code);
	if (code == CTRL_L)
		clearok(curscr, true);
	if (code == '\b')
		return PRESS_ERASE;
	return code && code != CTRL_L ? code : PRESS_OTHER;
}

/* Returns the end of a sequence such as ESC [ 1 ; 36 m. Names are escaped, so it is a page's. */
static const char *read_style(const char *at, attr_t *attributes, bool color)
{
	char *end = (char *)at + 1;

	do {
		long code = strtol(end + 1, &end, 10);

		if (code == SGR_BOLD || code == SGR_DIM)
			*attributes |= code == SGR_BOLD ? A_BOLD : A_DIM;
		else if (code < SGR_FIRST_COLOR)
			*attributes = A_NORMAL;
		else if (color)
			*attributes |= COLOR_PAIR(code - SGR_FIRST_COLOR);
	} while (*end == ';');
	return *end ? end + 1 : end;
}

/* Cut at the right edge, so that nothing wraps, whatever the locale makes of a character. */
static void paint_line(int row, const char *at, bool is_marked, bool color)
{
	attr_t attributes = A_NORMAL;
	int column = 0;

	move(row, 0);
	while (*at) {
		if (*at == PRESS_ESCAPE) {
			at = read_style(at, &attributes, color);
			continue;
		}

		wchar_t c = (wchar_t)g_utf8_get_char(at);

		if (wcwidth(c) < 0)
			c = '?';
		column += wcwidth(c);
		if (column > COLS)
			break;
		attrset(is_marked ? A_REVERSE | (attributes & A_BOLD) : attributes);
		addnwstr(&c, 1);
		at = g_utf8_next_char(at);
	}
	if (is_marked && column < COLS)
		mvchgat(row, column, -1, A_REVERSE, 0, NULL);
}

void screen_paint(G_GNUC_UNUSED struct screen *screen, const char *text, int marked, bool color)
{
	g_auto(GStrv) rows = g_strsplit(text, "\n", -1);

	erase();
	for (int row = 0; row < LINES && rows[row]; row++)
		paint_line(row, rows[row], row == marked, color);
	refresh();
}
