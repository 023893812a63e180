/*
 * splice() keeps a pipe's mutex while it sleeps on a full socket, here until the socket's timeout.
 * Asking how much is in the pipe needs that mutex and does nothing else, so the time in that call
 * is the wait.
 */
#include "harness/lockevents.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#define SEND_TIMEOUT_US 20000

static int pipe_fds[2], socket_fds[2];
static struct meter waits;

FRAME void backlog_forward(void)
{
	ssize_t size_bytes = splice(pipe_fds[0], NULL, socket_fds[0], NULL, 1, 0);

	workload_check(size_bytes < 0 && errno != EAGAIN ? errno : 0, "splice to the socket");
	NO_TAIL_CALL();
}

FRAME void backlog_measure(void)
{
	int size_bytes;

	METERED_SLEEP(&waits, ioctl(pipe_fds[0], FIONREAD, &size_bytes));
}

static void *forward_worker(void *index)
{
	(void)index;
	lockevents_update();
	while (workload_running()) {
		backlog_forward();
		lockevents_update();
		sleep_us(5000);
	}
	return NULL;
}

static void *monitor_worker(void *index)
{
	(void)index;
	lockevents_update();
	while (workload_running()) {
		backlog_measure();
		lockevents_update();
		sleep_us(3000);
	}
	return NULL;
}

static void create_backlog(void)
{
	static const char message[4096];
	struct timeval timeout = { .tv_usec = SEND_TIMEOUT_US };

	workload_check(pipe(pipe_fds) ? errno : 0, "create a pipe");
	workload_check(write(pipe_fds[1], message, sizeof(message)) < 0 ? errno : 0,
		       "write to the pipe");
	/* Before Linux 6.5, a stream would add the byte to its last buffer, however full. */
	workload_check(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, socket_fds) ? errno : 0,
		       "create a pair of sockets");
	if (setsockopt(socket_fds[0], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)))
		workload_check(errno, "set the socket's timeout");
	while (send(socket_fds[0], message, sizeof(message), MSG_DONTWAIT) > 0)
		;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a kernel mutex whose holder sleeps, in another function than its waiters",
		.threads_are = "waiting threads",
		.threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);

	create_backlog();
	lockevents_start();
	workload_spawn(forward_worker, 1);
	workload_spawn(monitor_worker, options.threads);
	workload_join();
	truth_print(&waits,
		    "lock=* layer=kernel-mutex type=mutex waiter=backlog_measure "
		    "holder=backlog_forward holder_in=splice diagnosis=blocked-holder "
		    "timing=exact%s",
		    lockevents_facts());
	return 0;
}
