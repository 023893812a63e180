/* Watching, and reading from, real child processes. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target/peek.h"
#include "target/status.h"
#include "target/targets.h"

#define NO_SUCH_ID 4194305 /* above the kernel's highest pid_max */

/* A process of two threads. */
struct child {
	uint32_t pid;
	uint32_t worker;
};

/* Ends this thread alone, at a SIGUSR1 sent to it. */
static void exit_on_request(void)
{
	sigset_t blocked;
	int received;

	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	sigwait(&blocked, &received);
	syscall(SYS_exit, 0);
}

static void *report_and_sleep(void *fd)
{
	uint32_t tid = gettid();

	prctl(PR_SET_NAME, "work\033[2J\xff");
	g_assert_cmpint(write(*(int *)fd, &tid, sizeof(tid)), ==, sizeof(tid));
	exit_on_request();
	return NULL;
}

static struct child spawn(void)
{
	struct child child;
	pthread_t thread;
	sigset_t request;
	int ends[2];

	g_assert_no_errno(pipe(ends));
	child.pid = fork();
	if (!child.pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_NAME, "shop");
		sigemptyset(&request);
		sigaddset(&request, SIGUSR1);
		pthread_sigmask(SIG_SETMASK, &request, NULL);
		pthread_create(&thread, NULL, report_and_sleep, &ends[1]);
		exit_on_request();
	}
	g_assert_cmpint(read(ends[0], &child.worker, sizeof(child.worker)), >, 0);
	close(ends[0]);
	close(ends[1]);
	return child;
}

static void end_thread(struct child child, uint32_t tid)
{
	struct status status;
	int fd = status_open(tid);

	tgkill(child.pid, tid, SIGUSR1);
	while (status_read(fd, &status) && !status.exited)
		g_usleep(1000);
	close(fd);
}

static void make_zombie(struct child child)
{
	siginfo_t how;

	kill(child.pid, SIGKILL);
	g_assert_no_errno(waitid(P_PID, child.pid, &how, WEXITED | WNOWAIT));
}

static void reap(struct child child)
{
	kill(child.pid, SIGKILL);
	waitpid(child.pid, NULL, 0);
}

/* Lists of ids end in 0. */
#define IDS(...) ((const uint32_t[]){ __VA_ARGS__, 0 })

static struct targets *open_ids(const uint32_t *pids, const uint32_t *tids, GError **error)
{
	g_autoptr(GArray) pid_array = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GArray) tid_array = g_array_new(false, false, sizeof(uint32_t));

	for (; *pids; pids++)
		g_array_append_vals(pid_array, pids, 1);
	for (; *tids; tids++)
		g_array_append_vals(tid_array, tids, 1);
	return targets_open(pid_array, tid_array, error);
}

static bool is_readable(const struct targets *targets)
{
	return poll(&(struct pollfd){ .fd = targets_fd(targets), .events = POLLIN }, 1, 0) > 0;
}

static void the_whole_system_never_ends(void)
{
	struct targets *targets = open_ids(IDS(0), IDS(0), NULL);

	g_assert_cmpstr(targets_description(targets), ==, "the whole system");
	g_assert_cmpuint(targets_processes(targets)->len, ==, 0);
	g_assert_false(targets_ended(targets));
	targets_destroy(targets);
}

static void processes_end_with_the_last_zombie(void)
{
	struct child first = spawn(), second = spawn();
	struct targets *targets = open_ids(IDS(first.pid, second.pid, first.pid), IDS(0), NULL);

	g_assert_cmpstr(targets_description(targets), ==, "2 processes");
	g_assert_false(is_readable(targets));
	make_zombie(first);
	g_assert_true(is_readable(targets));
	g_assert_false(targets_ended(targets));
	g_assert_false(is_readable(targets));
	make_zombie(second);
	g_assert_true(is_readable(targets));
	g_assert_true(targets_ended(targets));
	targets_destroy(targets);
	reap(first);
	reap(second);
}

/* A sanitizer's anonymous memory comes before the program. */
static const char *first_file_mapping(const char *maps)
{
	const char *line_end = memrchr(maps, '\n', strcspn(maps, "/"));

	return line_end ? line_end + 1 : maps;
}

static void a_process_outlives_its_leader(void)
{
	static const char greeting[] = "hello";
	struct child child = spawn();
	g_autofree char *name = g_strdup_printf("shop (pid %u)", child.pid);
	g_autofree char *maps = NULL;
	char copy[sizeof(greeting)];
	struct targets *targets;
	uint64_t start;
	char *rest;
	int fd;

	end_thread(child, child.pid);
	targets = open_ids(IDS(child.pid), IDS(0), NULL);
	g_assert_cmpstr(targets_description(targets), ==, name);
	g_assert_false(targets_ended(targets));
	g_assert_true(peek_memory(child.pid, (uintptr_t)greeting, copy, sizeof(copy)));
	g_assert_cmpstr(copy, ==, greeting);
	maps = peek_maps(child.pid);
	g_assert_nonnull(strstr(maps, "[stack]"));
	start = strtoull(first_file_mapping(maps), &rest, 16);
	fd = peek_mapped_file(child.pid, start, strtoull(rest + 1, NULL, 16));
	/* Only root may follow the links in map_files. */
	g_assert_cmpint(fd >= 0, ==, !geteuid());
	g_assert_cmpint(peek_mapped_file(child.pid, start, start + 1), ==, -1);
	close(fd);
	reap(child);
	g_assert_true(targets_ended(targets));
	g_assert_null(peek_maps(child.pid));
	targets_destroy(targets);
}

static void threads_intersect_with_processes_and_end_alone(void)
{
	struct child child = spawn(), other = spawn();
	struct targets *targets = open_ids(IDS(child.pid), IDS(other.worker, child.worker), NULL);
	g_autofree char *name = g_strdup_printf("work?[2J\uFFFD (tid %u)", child.worker);

	g_assert_cmpstr(targets_description(targets), ==, name);
	g_assert_cmpuint(targets_processes(targets)->len, ==, 1);
	g_assert_cmpuint(g_array_index(targets_processes(targets), uint32_t, 0), ==, child.pid);
	g_assert_false(targets_ended(targets));
	end_thread(child, child.worker);
	g_assert_true(targets_ended(targets));
	targets_destroy(targets);
	reap(child);
	reap(other);
}

static void assert_refused(const uint32_t *pids, const uint32_t *tids, const char *words)
{
	g_autoptr(GError) error = NULL;

	g_assert_null(open_ids(pids, tids, &error));
	g_assert_nonnull(strstr(error->message, words));
}

static void a_wrong_id_is_refused_with_the_remedy(void)
{
	struct child child = spawn(), other = spawn();
	g_autofree char *as_thread = g_strdup_printf("-t %u", child.worker);
	g_autofree char *as_process = g_strdup_printf("-p %u", child.pid);

	assert_refused(IDS(child.pid, NO_SUCH_ID), IDS(0), "no such process");
	assert_refused(IDS(UINT32_MAX), IDS(0), "no such process");
	assert_refused(IDS(0), IDS(NO_SUCH_ID), "no such thread");
	assert_refused(IDS(child.worker), IDS(0), as_thread);
	assert_refused(IDS(child.worker), IDS(0), as_process);
	assert_refused(IDS(getpid()), IDS(0), "lockprof itself");
	assert_refused(IDS(0), IDS(getpid()), "lockprof itself");
	assert_refused(IDS(child.pid), IDS(other.worker), "none of the threads");
	make_zombie(child);
	assert_refused(IDS(child.pid), IDS(0), "already exited");
	reap(child);
	reap(other);
}

static void pages_that_cannot_be_read_become_zero(void)
{
	size_t page = getpagesize();
	char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
	g_autofree char *copy = memset(g_malloc(3 * page), 'x', 3 * page);
	struct child child;

	memset(pages, 'a', 3 * page);
	madvise(pages + page, page, MADV_DONTFORK);
	child = spawn();
	g_assert_true(peek_memory(child.worker, (uintptr_t)pages + 8, copy + 8, 3 * page - 8));
	for (size_t i = 8; i < 3 * page; i++)
		g_assert_cmpint(copy[i], ==, i / page == 1 ? 0 : 'a');
	g_assert_false(peek_memory(child.worker, (uintptr_t)pages + page, copy, page));
	g_assert_false(peek_memory(child.worker, UINT64_MAX - 8, copy, page));
	reap(child);
}

/* In a private mount namespace, a FIFO in the place of the child's maps blocks its reader. */
static void block_maps(const char *fifo, uint32_t pid)
{
	g_autofree char *maps = g_strdup_printf("/proc/%u/maps", pid);

	g_assert_no_errno(mkfifo(fifo, 0600));
	g_assert_no_errno(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	g_assert_no_errno(mount(fifo, maps, NULL, MS_BIND, NULL));
}

static void read_from_a_stuck_process(const char *fifo)
{
	struct child stuck = spawn(), healthy = spawn();
	char byte;

	block_maps(fifo, stuck.pid);
	g_assert_true(peek_memory(stuck.worker, (uintptr_t)fifo, &byte, 1));
	g_assert_null(peek_maps(stuck.pid));
	g_assert_false(peek_memory(stuck.worker, (uintptr_t)fifo, &byte, 1));
	g_assert_true(peek_memory(healthy.worker, (uintptr_t)fifo, &byte, 1));
	close(open(fifo, O_WRONLY));
	while (!peek_memory(stuck.worker, (uintptr_t)fifo, &byte, 1))
		g_usleep(1000);
	reap(stuck);
	reap(healthy);
}

static void a_stuck_read_costs_only_its_own_process_and_only_for_now(void)
{
	g_autofree char *folder = NULL, *fifo = NULL;

	if (geteuid()) {
		g_test_skip("a mount namespace needs root");
		return;
	}
	if (!g_test_subprocess()) {
		g_test_trap_subprocess(NULL, 60 * G_USEC_PER_SEC, G_TEST_SUBPROCESS_INHERIT_STDERR);
		g_test_trap_assert_passed();
		return;
	}
	folder = g_dir_make_tmp(NULL, NULL);
	fifo = g_build_filename(folder, "fifo", NULL);
	g_assert_no_errno(unshare(CLONE_NEWNS));
	read_from_a_stuck_process(fifo);
	unlink(fifo);
	rmdir(folder);
}

#define ADD(test) g_test_add_func("/processes/" #test, test)

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD(the_whole_system_never_ends);
	ADD(processes_end_with_the_last_zombie);
	ADD(a_process_outlives_its_leader);
	ADD(threads_intersect_with_processes_and_end_alone);
	ADD(a_wrong_id_is_refused_with_the_remedy);
	ADD(pages_that_cannot_be_read_become_zero);
	ADD(a_stuck_read_costs_only_its_own_process_and_only_for_now);
	return g_test_run();
}
