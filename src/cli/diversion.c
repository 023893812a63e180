#include "cli/diversion.h"

#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define STREAMS 3
#define KEPT_BYTES 65536

struct diversion {
	int ends[2];	     /* both stay open, so that the pipe never reads as ended */
	int former[STREAMS]; /* -1 for a stream that is left alone */
	GString *kept;
	bool is_cut;
};

struct diversion *diversion_begin(void)
{
	struct diversion *diversion = g_new0(struct diversion, 1);
	int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

	if (nothing < 0 || pipe2(diversion->ends, O_CLOEXEC)) {
		if (nothing >= 0)
			close(nothing);
		g_free(diversion);
		return NULL;
	}
	fcntl(diversion->ends[0], F_SETFL, O_NONBLOCK);
	diversion->kept = g_string_new(NULL);
	for (int fd = 0; fd < STREAMS; fd++) {
		diversion->former[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, STREAMS) : -1;
		if (diversion->former[fd] >= 0)
			dup2(fd == STDIN_FILENO ? nothing : diversion->ends[1], fd);
	}
	close(nothing);
	return diversion;
}

void diversion_end(struct diversion *diversion)
{
	for (int fd = 0; fd < STREAMS; fd++) {
		if (diversion->former[fd] >= 0) {
			dup2(diversion->former[fd], fd);
			close(diversion->former[fd]);
		}
	}
}

int diversion_fd(const struct diversion *diversion)
{
	return diversion->ends[0];
}

void diversion_drain(struct diversion *diversion)
{
	GString *kept = diversion->kept;
	char buffer[KEPT_BYTES];
	ssize_t count = read(diversion->ends[0], buffer, sizeof(buffer));

	g_string_append_len(kept, buffer, MAX(count, 0));
	if (kept->len > KEPT_BYTES) {
		g_string_erase(kept, 0, (gssize)(kept->len - KEPT_BYTES));
		diversion->is_cut = true;
	}
}

void diversion_replay(struct diversion *diversion)
{
	diversion_drain(diversion);
	if (diversion->is_cut)
		printf("lockprof: the last %d KiB of the command's output:\n", KEPT_BYTES / 1024);
	fwrite(diversion->kept->str, 1, diversion->kept->len, stdout);
	fflush(stdout);
	close(diversion->ends[0]);
	close(diversion->ends[1]);
	g_string_free(diversion->kept, true);
	g_free(diversion);
}
