/*
 * While the COMMAND is forked, the standard streams that are a terminal lead to a pipe, or for
 * input to /dev/null. A thread empties the pipe, and keeps only the end of what it reads.
 */
#include "cli/redirection.h"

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

struct redirection {
	int ends[2]; /* both stay open, so that the pipe never reads as ended */
	int nothing_fd;
	int stop_fd;
	int former[STREAMS]; /* -1 for a stream that is left alone */
	/*
	 * A thread reads, so that the COMMAND never waits for lockprof, even during --delay or at
	 * the end.
	 */
	GThread *reader;
	GString *kept;
	bool is_cut;
};

static void *read_until_stopped(void *data)
{
	struct redirection *redirection = data;
	struct pollfd fds[] = { { .fd = redirection->stop_fd, .events = POLLIN },
				{ .fd = redirection->ends[0], .events = POLLIN } };
	GString *kept = redirection->kept;
	char buffer[KEPT_BYTES];

	while (!fds[0].revents) {
		poll(fds, G_N_ELEMENTS(fds), -1);

		ssize_t count = read(redirection->ends[0], buffer, sizeof(buffer));

		g_string_append_len(kept, buffer, MAX(count, 0));
		if (kept->len > KEPT_BYTES) {
			g_string_erase(kept, 0, (gssize)(kept->len - KEPT_BYTES));
			redirection->is_cut = true;
		}
	}
	return NULL;
}

static bool start_reader(struct redirection *redirection)
{
	sigset_t all, former;

	if (redirection->nothing_fd < 0 || redirection->stop_fd < 0 ||
	    pipe2(redirection->ends, O_CLOEXEC) || fcntl(redirection->ends[0], F_SETFL, O_NONBLOCK))
		return false;
	/* The thread must take none of the signals that the session's signalfd waits for. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &former);
	redirection->reader = g_thread_try_new("output", read_until_stopped, redirection, NULL);
	pthread_sigmask(SIG_SETMASK, &former, NULL);
	return redirection->reader;
}

static void destroy(struct redirection *redirection)
{
	close(redirection->ends[0]);
	close(redirection->ends[1]);
	close(redirection->nothing_fd);
	close(redirection->stop_fd);
	g_string_free(redirection->kept, true);
	g_free(redirection);
}

struct redirection *redirection_begin(void)
{
	struct redirection *redirection = g_new(struct redirection, 1);

	*redirection = (struct redirection){ .ends = { -1, -1 },
					     .nothing_fd = open("/dev/null", O_RDONLY | O_CLOEXEC),
					     .stop_fd = eventfd(0, EFD_CLOEXEC),
					     .kept = g_string_new(NULL) };
	if (!start_reader(redirection)) {
		destroy(redirection);
		return NULL;
	}
	for (int fd = 0; fd < STREAMS; fd++) {
		redirection->former[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, STREAMS) : -1;
		if (redirection->former[fd] >= 0)
			dup2(fd == STDIN_FILENO ? redirection->nothing_fd : redirection->ends[1],
			     fd);
	}
	return redirection;
}

void redirection_end(struct redirection *redirection)
{
	for (int fd = 0; fd < STREAMS; fd++) {
		if (redirection->former[fd] >= 0) {
			dup2(redirection->former[fd], fd);
			close(redirection->former[fd]);
		}
	}
}

void redirection_replay(struct redirection *redirection)
{
	eventfd_write(redirection->stop_fd, 1);
	g_thread_join(redirection->reader);
	if (redirection->is_cut)
		printf("lockprof: the last %d KiB of the command's output:\n", KEPT_BYTES / 1024);
	fwrite(redirection->kept->str, 1, redirection->kept->len, stdout);
	fflush(stdout);
	destroy(redirection);
}
