/*
 * The handler writes each signal's number to a pipe. An epoll descriptor joins that pipe with the
 * caller's own descriptors.
 */
#include "cli/signal_pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.h"

struct signal_pipe {
	int epoll_fd;
	int ends[2]; /* of a pipe that carries a byte for each signal */
};

static volatile sig_atomic_t handler_fd = -1;

static void on_signal(int number)
{
	int former_errno = errno;
	unsigned char byte = number;
	G_GNUC_UNUSED ssize_t ignored = write(handler_fd, &byte, 1);

	errno = former_errno;
}

struct signal_pipe *signal_pipe_open(const int *signals, GError **error)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	g_autoptr(signal_pipe_t) signal_pipe = g_new(struct signal_pipe, 1);

	*signal_pipe = (struct signal_pipe){ epoll_create1(EPOLL_CLOEXEC), { -1, -1 } };
	if (signal_pipe->epoll_fd < 0 || pipe2(signal_pipe->ends, O_CLOEXEC | O_NONBLOCK)) {
		(void)fail(error, "cannot catch signals: %s; raise ulimit -n", g_strerror(errno));
		return NULL;
	}
	signal_pipe_add(signal_pipe, signal_pipe->ends[0]);
	handler_fd = signal_pipe->ends[1];
	for (; *signals; signals++)
		sigaction(*signals, &action, NULL);
	return g_steal_pointer(&signal_pipe);
}

void signal_pipe_close(struct signal_pipe *signal_pipe)
{
	handler_fd = -1;
	close(signal_pipe->epoll_fd);
	close(signal_pipe->ends[0]);
	close(signal_pipe->ends[1]);
	g_free(signal_pipe);
}

int signal_pipe_fd(const struct signal_pipe *signal_pipe)
{
	return signal_pipe->epoll_fd;
}

void signal_pipe_add(struct signal_pipe *signal_pipe, int fd)
{
	epoll_ctl(signal_pipe->epoll_fd, EPOLL_CTL_ADD, fd,
		  &(struct epoll_event){ .events = EPOLLIN });
}

int signal_pipe_take_signal(struct signal_pipe *signal_pipe)
{
	unsigned char byte;

	return read(signal_pipe->ends[0], &byte, 1) == 1 ? byte : 0;
}
