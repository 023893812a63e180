/* mapped_code FILE: writes a function to a file that is not ELF, maps it, and sleeps under it. */
#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEADER_BYTES 4096
#define SLEEP_US 100000

extern const char __start_copied[], __stop_copied[];

/* It refers to nothing outside itself, so it runs at any address. */
__attribute__((section("copied"), used, no_stack_protector)) static int
call(int (*function)(useconds_t))
{
	return function(SLEEP_US) + 1;
}

int main(int argc, char **argv)
{
	static const char header[HEADER_BYTES] = "MZ"; /* as a PE file begins */
	ssize_t size_bytes = __stop_copied - __start_copied;
	int fd = open(argv[argc - 1], O_RDWR | O_CREAT | O_EXCL, 0600);

	if (write(fd, header, HEADER_BYTES) != HEADER_BYTES ||
	    write(fd, __start_copied, size_bytes) != size_bytes)
		err(1, "cannot write the file");

	char *code =
		mmap(NULL, HEADER_BYTES + size_bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

	if (code == MAP_FAILED)
		err(1, "mmap");
	return ((typeof(&call))(code + HEADER_BYTES))(usleep) != 1;
}
