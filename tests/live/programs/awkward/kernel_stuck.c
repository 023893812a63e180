/*
 * Threads that wait for an inode's rwsem and a pipe's mutex until a SIGUSR1 comes. Each holder is
 * copying from a page whose fault nobody answers. The argument is the file to write.
 */
#include <fcntl.h>
#include <signal.h>

#include "trap.h"

static int file_fd, pipe_fds[2];
static struct trap trap;

FRAME void *hold_inode(void *nothing)
{
	return pwrite(file_fd, trap.pages, 1, 0) == 1 ? nothing : trap.pages;
}

FRAME void *hold_pipe(void *nothing)
{
	return write(pipe_fds[1], trap.pages + PAGE_BYTES, 1) == 1 ? nothing : trap.pages;
}

FRAME void *wait_for_inode(void *tid)
{
	*(_Atomic pid_t *)tid = gettid();
	return pwrite(file_fd, "x", 1, 0) == 1 ? tid : NULL;
}

FRAME void *wait_for_pipe(void *tid)
{
	*(_Atomic pid_t *)tid = gettid();
	return write(pipe_fds[1], "x", 1) == 1 ? tid : NULL;
}

static pthread_t start_holder(void *(*hold)(void *))
{
	pthread_t thread = spawn(hold, NULL);

	trap_await_fault(trap);
	return thread;
}

static pthread_t start_waiter(void *(*wait)(void *))
{
	_Atomic pid_t tid = 0;
	pthread_t thread = spawn(wait, &tid);

	while (!tid)
		usleep(1000);
	await_state(tid, 'D');
	return thread;
}

int main(int argc, char **argv)
{
	pthread_t threads[6];
	sigset_t request;
	int received;

	sigemptyset(&request);
	sigaddset(&request, SIGUSR1);
	sigprocmask(SIG_BLOCK, &request, NULL);
	file_fd = open(argv[argc - 1], O_WRONLY | O_CREAT | O_EXCL, 0600);
	require(file_fd >= 0 && !pipe(pipe_fds), "open");
	trap = trap_pages(2);
	threads[0] = start_holder(hold_inode);
	threads[1] = start_holder(hold_pipe);
	for (int i = 2; i < 6; i++)
		threads[i] = start_waiter(i % 2 ? wait_for_inode : wait_for_pipe);
	ready();
	sigwait(&request, &received);
	close(trap.fd);
	for (int i = 0; i < 6; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
