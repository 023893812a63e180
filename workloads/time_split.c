/*
 * A call is blocked for the time that it takes, less what the kernel counts as on the CPU and in
 * the run queue. So the truth holds on a busy machine too. The file must be on a disk.
 */
#include "harness/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NS_PER_MS 1000000UL

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static int journal_fd, schedstat_fd, requests[2], replies[2];

static uint64_t runqueue_ns(void)
{
	char text[96] = "";

	workload_check(pread(schedstat_fd, text, sizeof(text) - 1, 0) < 0 ? errno : 0,
		       "read the thread's schedstat");
	return strtoull(text + strcspn(text, " "), NULL, 10);
}

/* A clock that runs only while this thread is blocked. */
static int64_t blocked_ns(void)
{
	for (;;) {
		uint64_t queued_ns = runqueue_ns(), rest_ns = now_ns() - on_cpu_ns();

		if (queued_ns == runqueue_ns())
			return (int64_t)(rest_ns - queued_ns);
	}
}

static void send_byte(int fd)
{
	workload_check(write(fd, "", 1) < 0 ? errno : 0, "write a byte");
}

static bool receive_byte(int fd)
{
	char byte;

	return read(fd, &byte, 1) == 1;
}

FRAME void back_off(void)
{
	sleep_us(30000);
	NO_TAIL_CALL();
}

/*
 * Large blocks make for few wake-ups. The kernel's run-queue time leaves out a woken thread's way
 * to an idle CPU, which is slow in a virtual machine and would pass for time in I/O.
 */
FRAME void commit_journal(void)
{
	static char block[2 << 20];

	for (uint64_t until_ns = now_ns() + 20 * NS_PER_MS; now_ns() < until_ns;) {
		workload_check(pwrite(journal_fd, block, sizeof(block), 0) < 0 ? errno : 0,
			       "write the file");
		workload_check(fsync(journal_fd) ? errno : 0, "sync the file");
	}
}

FRAME void ask_backend(void)
{
	send_byte(requests[1]);
	receive_byte(replies[0]);
	NO_TAIL_CALL();
}

FRAME void update_index(void)
{
	pthread_mutex_lock(&index_lock);
	pthread_mutex_unlock(&index_lock);
	NO_TAIL_CALL();
}

FRAME void render_page(void)
{
	compute_us(15000);
	NO_TAIL_CALL();
}

/* It replies after 10 ms, and keeps the lock for 25 ms more. */
static void *backend(void *index)
{
	(void)index;
	pthread_setname_np(pthread_self(), "backend");
	while (receive_byte(requests[0])) {
		pthread_mutex_lock(&index_lock);
		sleep_us(10000);
		send_byte(replies[1]);
		sleep_us(25000);
		pthread_mutex_unlock(&index_lock);
	}
	return NULL;
}

static void print_share(const char *reason, double part_ns, uint64_t whole_ns)
{
	truth_print(NULL, "reason=%s tid=%d percent=%.1f", reason, gettid(),
		    100 * part_ns / (double)whole_ns);
}

static void print_cpu_share(uint64_t whole_ns)
{
	uint64_t cpu_ns = on_cpu_ns(), used_ns = thread_cpu_ns();

	truth_print(NULL, "reason=cpu tid=%d percent=%.1f cpu_ns=%" PRIu64 " stolen_ns=%" PRIu64,
		    gettid(), 100.0 * (double)cpu_ns / (double)whole_ns, cpu_ns,
		    cpu_ns > used_ns ? cpu_ns - used_ns : 0);
}

static void *frontend(void *index)
{
	struct {
		const char *reason;
		void (*run)(void);
		int64_t blocked_ns;
	} steps[] = { { "sleep", back_off, 0 },
		      { "io", commit_journal, 0 },
		      { "pipe", ask_backend, 0 },
		      { "lock", update_index, 0 } };
	const size_t step_count = sizeof(steps) / sizeof(*steps);

	(void)index;
	pthread_setname_np(pthread_self(), "frontend");
	schedstat_fd = open("/proc/thread-self/schedstat", O_RDONLY);
	workload_check(schedstat_fd < 0 ? errno : 0, "open /proc/thread-self/schedstat");
	on_cpu_start();

	uint64_t born_ns = now_ns() - runqueue_ns() - on_cpu_ns();

	while (workload_running()) {
		for (size_t i = 0; i < step_count; i++) {
			steps[i].blocked_ns -= blocked_ns();
			steps[i].run();
			steps[i].blocked_ns += blocked_ns();
		}
		render_page();
	}

	uint64_t whole_ns = now_ns() - born_ns;

	for (size_t i = 0; i < step_count; i++)
		print_share(steps[i].reason, (double)steps[i].blocked_ns, whole_ns);
	print_cpu_share(whole_ns);
	print_share("runqueue", (double)runqueue_ns(), whole_ns);
	close(requests[1]);
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "known times in sleep, fsync, a pipe, a lock and on the CPU, "
			 "for --offcpu --oncpu",
		.threads_are = "backend threads",
		.threads = 1,
	};
	struct options options = workload_start(argc, argv, &workload);
	char path[] = "time_split.XXXXXX";

	journal_fd = mkstemp(path);
	workload_check(journal_fd < 0 ? errno : 0, "create a file in the current directory");
	unlink(path);
	workload_check(pipe(requests) || pipe(replies) ? errno : 0, "create a pipe");
	workload_spawn(backend, options.threads);
	workload_spawn(frontend, 1);
	workload_join();
	return 0;
}
