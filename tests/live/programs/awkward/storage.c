/* Uses a file in one of several ways, and prints how long that took and how often it slept. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define USE static __attribute__((noipa)) int
#define PAGE_BYTES 4096
#define PAGES 1000

static char page[PAGE_BYTES];

/* With no data to write, fsync waits for the journal alone. */
USE commit(int fd)
{
	return fchmod(fd, 0600) || fsync(fd);
}

USE commit_often(int fd)
{
	for (int i = 0; i < 100; i++)
		if (commit(fd))
			return 1;
	return 0;
}

USE write_page(int fd)
{
	return pwrite(fd, page, PAGE_BYTES, 0) != PAGE_BYTES;
}

/* A page that is dirty again waits for its first writeback with its lock held. */
USE hold_page(int fd)
{
	return write_page(fd) || sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE) ||
	       write_page(fd) || fdatasync(fd);
}

USE write_back(int fd)
{
	const int flags = SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;

	for (int i = 0; i < PAGES; i++)
		if (write_page(fd) || sync_file_range(fd, 0, 0, flags))
			return 1;
	return 0;
}

USE read_cold(int fd)
{
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
	for (int i = 0; i < PAGES; i++)
		if (read(fd, page, PAGE_BYTES) != PAGE_BYTES)
			return 1;
	return 0;
}

USE fault_cold(int fd)
{
	const size_t size_bytes = (size_t)PAGES * PAGE_BYTES;
	volatile char *memory = mmap(NULL, size_bytes, PROT_READ, MAP_SHARED, fd, 0);

	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	if (memory == MAP_FAILED || madvise((void *)memory, size_bytes, MADV_RANDOM))
		return 1;
	for (size_t at = 0; at < size_bytes; at += PAGE_BYTES)
		page[0] = memory[at];
	return 0;
}

static long long now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(int fd);
	} uses[] = {
		{ "commit", commit },	      { "commit_often", commit_often },
		{ "write_page", write_page }, { "hold_page", hold_page },
		{ "write_back", write_back }, { "read_cold", read_cold },
		{ "fault_cold", fault_cold },
	};
	int fd = argc == 3 ? open(argv[2], O_RDWR | O_NOATIME) : -1;

	for (size_t i = 0; fd >= 0 && i < sizeof(uses) / sizeof(*uses); i++) {
		long long begin_ns = now_ns();
		struct rusage usage;

		if (strcmp(argv[1], uses[i].name) != 0)
			continue;
		if (uses[i].run(fd))
			break;
		getrusage(RUSAGE_SELF, &usage);
		printf("elapsed_ns %lld\nsleeps %ld\n", now_ns() - begin_ns, usage.ru_nvcsw);
		return 0;
	}
	perror("storage USE FILE");
	return 1;
}
