/*
 * Threads that wait for an inode's rwsem and a pipe's mutex until a SIGUSR1 comes. Each holder is
 * copying from a page whose fault nobody answers. The argument is the file to write.
 */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "stall.h"

#define PAGE_BYTES 4096

static int faults_fd, file_fd, pipe_fds[2];
static char *pages;

FRAME void *hold_inode(void *nothing)
{
	return pwrite(file_fd, pages, 1, 0) == 1 ? nothing : pages;
}

FRAME void *hold_pipe(void *nothing)
{
	return write(pipe_fds[1], pages + PAGE_BYTES, 1) == 1 ? nothing : pages;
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

static void require(bool succeeded, const char *action)
{
	if (!succeeded) {
		perror(action);
		exit(1);
	}
}

static void trap_pages(void)
{
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register trap = { .mode = UFFDIO_REGISTER_MODE_MISSING };

	pages = mmap(NULL, 2 * PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	trap.range = (struct uffdio_range){ (uintptr_t)pages, 2 * PAGE_BYTES };
	faults_fd = syscall(SYS_userfaultfd, 0);
	require(faults_fd >= 0 && !ioctl(faults_fd, UFFDIO_API, &api) &&
			!ioctl(faults_fd, UFFDIO_REGISTER, &trap),
		"userfaultfd");
}

static pthread_t start_holder(void *(*hold)(void *))
{
	pthread_t thread = spawn(hold, NULL);
	struct uffd_msg fault;

	require(read(faults_fd, &fault, sizeof(fault)) == sizeof(fault), "await a fault");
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
	trap_pages();
	threads[0] = start_holder(hold_inode);
	threads[1] = start_holder(hold_pipe);
	for (int i = 2; i < 6; i++)
		threads[i] = start_waiter(i % 2 ? wait_for_inode : wait_for_pipe);
	ready();
	sigwait(&request, &received);
	close(faults_fd);
	for (int i = 0; i < 6; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
