#include "cli/inbox.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "profile/error.h"

struct inbox {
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

struct inbox *inbox_open(const int *signals, GError **error)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	g_autoptr(inbox_t) inbox = g_new(struct inbox, 1);

	*inbox = (struct inbox){ epoll_create1(EPOLL_CLOEXEC), { -1, -1 } };
	if (inbox->epoll_fd < 0 || pipe2(inbox->ends, O_CLOEXEC | O_NONBLOCK)) {
		(void)fail(error, "cannot catch signals: %s; raise ulimit -n", g_strerror(errno));
		return NULL;
	}
	inbox_add(inbox, inbox->ends[0]);
	handler_fd = inbox->ends[1];
	for (; *signals; signals++)
		sigaction(*signals, &action, NULL);
	return g_steal_pointer(&inbox);
}

void inbox_close(struct inbox *inbox)
{
	handler_fd = -1;
	close(inbox->epoll_fd);
	close(inbox->ends[0]);
	close(inbox->ends[1]);
	g_free(inbox);
}

int inbox_fd(const struct inbox *inbox)
{
	return inbox->epoll_fd;
}

void inbox_add(struct inbox *inbox, int fd)
{
	epoll_ctl(inbox->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

int inbox_take_signal(struct inbox *inbox)
{
	unsigned char byte;

	return read(inbox->ends[0], &byte, 1) == 1 ? byte : 0;
}
