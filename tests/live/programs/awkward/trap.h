/* Pages whose faults nobody answers, until their descriptor is closed. */
#pragma once

#include <linux/userfaultfd.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "stall.h"

#define PAGE_BYTES 4096

struct trap {
	char *pages;
	int fd;
};

static inline void require(bool succeeded, const char *action)
{
	if (!succeeded) {
		perror(action);
		exit(1);
	}
}

static inline struct trap trap_pages(size_t count)
{
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register request = { .mode = UFFDIO_REGISTER_MODE_MISSING };
	struct trap trap = { .fd = syscall(SYS_userfaultfd, 0) };

	trap.pages = mmap(NULL, count * PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	request.range = (struct uffdio_range){ (uintptr_t)trap.pages, count * PAGE_BYTES };
	require(trap.fd >= 0 && !ioctl(trap.fd, UFFDIO_API, &api) &&
			!ioctl(trap.fd, UFFDIO_REGISTER, &request),
		"userfaultfd");
	return trap;
}

static inline void trap_await_fault(struct trap trap)
{
	struct uffd_msg fault;

	require(read(trap.fd, &fault, sizeof(fault)) == sizeof(fault), "await a fault");
}
