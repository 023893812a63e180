#include "cli/diversion.h"

#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define STREAMS 3
/* What a pipe holds, so that one read empties it. */
#define KEPT_BYTES 65536

struct diversion {
	int ends[2]; /* both stay open, so that the pipe never reads as ended */
	int nothing_fd;
	int stop_fd;
	int former[STREAMS]; /* -1 for a stream that is left alone */
	/*
	 * A thread, so that the COMMAND never waits for lockprof: not in --delay, nor at its end.
	 */
	GThread *reader;
	GString *kept;
	bool is_cut;
};

static void *read_until_stopped(void *data)
{
	struct diversion *diversion = data;
	struct pollfd fds[] = { { .fd = diversion->stop_fd, .events = POLLIN },
				{ .fd = diversion->ends[0], .events = POLLIN } };
	GString *kept = diversion->kept;
	char buffer[KEPT_BYTES];

	while (!fds[0].revents) {
		poll(fds, G_N_ELEMENTS(fds), -1);

		ssize_t count = read(diversion->ends[0], buffer, sizeof(buffer));

		g_string_append_len(kept, buffer, MAX(count, 0));
		if (kept->len > KEPT_BYTES) {
			g_string_erase(kept, 0, (gssize)(kept->len - KEPT_BYTES));
			diversion->is_cut = true;
		}
	}
	return NULL;
}

static bool start_reader(struct diversion *diversion)
{
	sigset_t all, former;

	if (diversion->nothing_fd < 0 || diversion->stop_fd < 0 ||
	    pipe2(diversion->ends, O_CLOEXEC) || fcntl(diversion->ends[0], F_SETFL, O_NONBLOCK))
		return false;
	/* The thread must take none of the signals that the session's signalfd waits for. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &former);
	diversion->reader = g_thread_try_new("output", read_until_stopped, diversion, NULL);
	pthread_sigmask(SIG_SETMASK, &former, NULL);
	return diversion->reader;
}

static void destroy(struct diversion *diversion)
{
	close(diversion->ends[0]);
	close(diversion->ends[1]);
	close(diversion->nothing_fd);
	close(diversion->stop_fd);
	g_string_free(diversion->kept, true);
	g_free(diversion);
}

struct diversion *diversion_begin(void)
{
	struct diversion *diversion = g_new(struct diversion, 1);

	*diversion = (struct diversion){ .ends = { -1, -1 },
					 .nothing_fd = open("/dev/null", O_RDONLY | O_CLOEXEC),
					 .stop_fd = eventfd(0, EFD_CLOEXEC),
					 .kept = g_string_new(NULL) };
	if (!start_reader(diversion)) {
		destroy(diversion);
		return NULL;
	}
	for (int fd = 0; fd < STREAMS; fd++) {
		diversion->former[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, STREAMS) : -1;
		if (diversion->former[fd] >= 0)
			dup2(fd == STDIN_FILENO ? diversion->nothing_fd : diversion->ends[1], fd);
	}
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

void diversion_replay(struct diversion *diversion)
{
	eventfd_write(diversion->stop_fd, 1);
	g_thread_join(diversion->reader);
	if (diversion->is_cut)
		printf("lockprof: the last %d KiB of the command's output:\n", KEPT_BYTES / 1024);
	fwrite(diversion->kept->str, 1, diversion->kept->len, stdout);
	fflush(stdout);
	destroy(diversion);
}
