/*
 * Holds up every write to a file for as long as it lives. It has the inode's lock, in a write of
 * one zero byte at the file's start from a page whose fault nobody answers.
 */
#include <fcntl.h>

#include "trap.h"

static int file_fd;

static void *write_first_byte(void *page)
{
	return pwrite(file_fd, page, 1, 0) == 1 ? NULL : page;
}

int main(int argc, char **argv)
{
	struct trap trap = trap_pages(1);

	file_fd = open(argv[argc - 1], O_WRONLY);
	require(file_fd >= 0, "open");
	spawn(write_first_byte, trap.pages);
	trap_await_fault(trap);
	ready();
	pause();
	return 0;
}
