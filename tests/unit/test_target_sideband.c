/* Real perf records. Those of every process but this one and its child are ignored. */
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "capture/sideband.h"

struct seen {
	uint32_t pid;
	GString *kinds; /* a letter for each event */
	uint32_t parent_pid;
	uint64_t time_ns;
	int losses;
	struct stat file;
	int file_maps;
	uint64_t file_start;
};

static void note(void *context, const struct sideband_event *event)
{
	struct seen *seen = context;

	seen->losses += event->kind == SIDEBAND_LOST;
	if (event->pid != seen->pid)
		return;
	g_assert_cmpuint(event->time_ns, >=, seen->time_ns);
	seen->time_ns = event->time_ns;
	g_string_append_c(seen->kinds, "MEFX"[event->kind]);
	if (event->kind == SIDEBAND_FORK)
		seen->parent_pid = event->parent_pid;
	if (seen->file.st_ino && event->mapping.inode == seen->file.st_ino) {
		g_assert_cmpstr(event->mapping.path, ==, "/memfd:code (deleted)");
		g_assert_cmpuint(event->mapping.device, ==, seen->file.st_dev);
		g_assert_cmpuint(event->mapping.file_offset, ==, 4096);
		g_assert_cmpuint(event->mapping.end - event->mapping.start, ==, 8192);
		seen->file_start = event->mapping.start;
		seen->file_maps++;
	}
}

static struct sideband *create(void)
{
	g_autoptr(GError) error = NULL;
	struct sideband *sideband;

	if (geteuid()) {
		g_test_skip("perf events on every CPU need root");
		return NULL;
	}
	sideband = sideband_create(&error);
	g_assert_no_error(error);
	return sideband;
}

static void a_childs_life_comes_in_order(void)
{
	g_autoptr(GString) kinds = g_string_new(NULL);
	struct sideband *sideband = create();
	struct seen seen = { .kinds = kinds };
	uint64_t before_ns = g_get_monotonic_time() * 1000;

	if (!sideband)
		return;
	seen.pid = fork();
	if (!seen.pid)
		_exit(execl("/bin/true", "true", NULL));
	waitpid(seen.pid, NULL, 0);
	g_assert_cmpint(poll(&(struct pollfd){ sideband_fd(sideband), POLLIN, 0 }, 1, 10000), ==,
			1);
	sideband_follow_cpus(sideband);
	sideband_drain(sideband, note, &seen);
	g_assert_true(g_regex_match_simple("^FEM+X$", kinds->str, 0, 0));
	g_assert_cmpuint(seen.parent_pid, ==, getpid());
	g_assert_cmpuint(seen.time_ns, >, before_ns);
	g_assert_cmpuint(seen.time_ns / 1000, <=, g_get_monotonic_time());
	sideband_destroy(sideband);
}

static uint64_t map_code(int fd, int times)
{
	void *code = NULL;

	for (int i = 0; i < times; i++) {
		code = mmap(NULL, 8192, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 4096);
		munmap(code, 8192);
	}
	return (uintptr_t)code;
}

static void records_survive_wrapping_and_an_overflow_is_told(void)
{
	g_autoptr(GString) kinds = g_string_new(NULL);
	struct seen seen = { .pid = getpid(), .kinds = kinds };
	struct sideband *sideband = create();
	int fd;

	if (!sideband)
		return;
	fd = memfd_create("code", 0);
	fstat(fd, &seen.file);
	/* Other processes can fill the rings too, which must then show as a loss. */
	for (int round = 0; round < 200; round++) {
		uint64_t start = map_code(fd, 50);

		seen.file_maps = seen.losses = 0;
		sideband_drain(sideband, note, &seen);
		g_assert_true(seen.losses || (seen.file_maps == 50 && seen.file_start == start));
	}
	seen.file_maps = seen.losses = 0;
	map_code(fd, 10000);
	sideband_drain(sideband, note, &seen);
	g_assert_cmpint(seen.losses, >, 0);
	g_assert_cmpint(seen.file_maps, >, 0);
	close(fd);
	sideband_destroy(sideband);
}

#define ADD(test) g_test_add_func("/sideband/" #test, test)

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD(a_childs_life_comes_in_order);
	ADD(records_survive_wrapping_and_an_overflow_is_told);
	return g_test_run();
}
