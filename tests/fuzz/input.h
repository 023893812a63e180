/* What every fuzz target has. libFuzzer chose the name. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

/* A file in memory, to be closed. */
static inline int input_open(const void *data, size_t size_bytes)
{
	int fd = memfd_create("input", MFD_CLOEXEC);

	if (fd < 0 || pwrite(fd, data, size_bytes, 0) != (ssize_t)size_bytes)
		g_error("cannot put the input in a file");
	return fd;
}
