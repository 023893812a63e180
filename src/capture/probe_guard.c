/*
 * Looks for stuck mmap_locks by running a task iterator again and again, and keeping only the holds
 * that every run has shown. The keeper is cloned with lockprof's table of descriptors before the
 * first probe is placed. A shared array tells it which of those are probes.
 */
#include "capture/probe_guard.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bpf/abi/mmap_locks.h"
#include "capture/call_in_child.h"

/* A holder that is only preempted, or is unmapping much, lets go well within this time. */
#define PATIENCE_US G_USEC_PER_SEC
#define FIRST_PAUSE_US 200
#define LONGEST_PAUSE_US 20000
#define RETRY_US G_USEC_PER_SEC
/* Each held lock has a thread inside the kernel, so only a stalled machine has this many. */
#define MOST_HELD_LOCKS 256
/* The kernel's default limit on a process's descriptors (fs.nr_open). */
#define MOST_DESCRIPTORS (1 << 20)

struct held_locks {
	size_t count;
	struct held_mmap_lock locks[MOST_HELD_LOCKS];
};

static GMutex mutex; /* It guards the four variables below. */
static int scan_fd = -1;
static bool *is_probe; /* by descriptor, in memory that the keeper shares; NULL until it runs */
static GQueue unclosed;
static struct held_mmap_lock last_stuck;

/*
 * Gives each held lock to `visit`. False sets errno. The keeper is forked from a process with
 * threads, so neither this nor await_mmap_locks() may allocate.
 */
static bool scan(void (*visit)(const struct held_mmap_lock *, void *), void *context)
{
	int fd = bpf_iter_create(scan_fd);
	struct held_mmap_lock lock;
	ssize_t size_bytes = -1;

	while (fd >= 0 && (size_bytes = read(fd, &lock, sizeof(lock))) != 0) {
		if (size_bytes == sizeof(lock))
			visit(&lock, context);
		else if (errno != EAGAIN && errno != EINTR)
			break;
	}
	if (fd >= 0)
		close(fd);
	return !size_bytes;
}

static bool is_same_hold(const struct held_mmap_lock *one, const struct held_mmap_lock *other)
{
	return one->address_space == other->address_space && one->holder == other->holder;
}

static bool lists(const struct held_locks *list, const struct held_mmap_lock *lock)
{
	for (size_t i = 0; i < list->count; i++)
		if (is_same_hold(&list->locks[i], lock))
			return true;
	return false;
}

struct sieve {
	const struct held_locks *before; /* NULL: any lock passes */
	struct held_locks after;
};

static void sift(const struct held_mmap_lock *lock, void *context)
{
	struct sieve *sieve = context;

	if (sieve->after.count < MOST_HELD_LOCKS && !lists(&sieve->after, lock) &&
	    (!sieve->before || lists(sieve->before, lock)))
		sieve->after.locks[sieve->after.count++] = *lock;
}

/*
 * Waits until each lock that is held now has been free, or has passed to or from a writer. Returns
 * 0, or an errno. One that was stuck at the last call, and has not moved, is not waited for again.
 */
static int await_mmap_locks(void)
{
	int64_t deadline_us = g_get_monotonic_time() + PATIENCE_US;
	struct sieve sieve = { 0 };
	struct held_locks held;

	for (gulong pause_us = FIRST_PAUSE_US;; pause_us = MIN(2 * pause_us, LONGEST_PAUSE_US)) {
		if (!scan(sift, &sieve))
			return errno;
		held = sieve.after;
		if (lists(&held, &last_stuck))
			return EDEADLK;
		last_stuck.holder = 0;
		if (!held.count)
			return 0;
		if (g_get_monotonic_time() > deadline_us) {
			last_stuck = held.locks[0];
			return EDEADLK;
		}
		sieve = (struct sieve){ .before = &held };
		g_usleep(pause_us);
	}
}

/* Closes all the probes. Returns false if a stuck lock has kept some of them open. */
static bool close_probes(void)
{
	for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
		if (!is_probe[fd])
			continue;
		if (await_mmap_locks() == EDEADLK)
			return false;
		is_probe[fd] = false;
		close(fd);
	}
	return true;
}

static void close_all_but_probes(void)
{
	unsigned int first = 0;

	for (unsigned int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
		if (!is_probe[fd] && fd != (unsigned int)scan_fd)
			continue;
		if (first < fd)
			close_range(first, fd - 1, 0);
		first = fd + 1;
	}
	close_range(first, ~0U, 0);
}

/* The keeper does nothing until lockprof is gone, and then closes what that has left. */
static void run_keeper(int parent_fd)
{
	struct pollfd parent = { .fd = parent_fd, .events = POLLIN };

	setsid();
	prctl(PR_SET_NAME, "lockprof-keeper");
	while (poll(&parent, 1, -1) != 1)
		continue;
	while (!close_probes()) {
		close_all_but_probes();
		g_usleep(RETRY_US);
	}
	_exit(0);
}

/* Returns 0, or an errno. The keeper takes no signal that can be blocked, and sends none. */
static int start_keeper(void)
{
	int parent_fd = (int)syscall(SYS_pidfd_open, getpid(), 0), code;
	sigset_t all, former;
	long pid;

	if (parent_fd < 0)
		return errno;
	is_probe = mmap(NULL, MOST_DESCRIPTORS, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			-1, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &former);
	pid = is_probe == MAP_FAILED ? -1 : syscall(SYS_clone, CLONE_FILES, 0, 0, 0, 0);
	code = errno;
	if (!pid)
		run_keeper(parent_fd);
	pthread_sigmask(SIG_SETMASK, &former, NULL);
	if (pid > 0)
		return 0;
	if (is_probe != MAP_FAILED)
		munmap(is_probe, MOST_DESCRIPTORS);
	is_probe = NULL;
	close(parent_fd);
	return code;
}

void probe_guard_start(int scan_link_fd)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

	if (scan_fd < 0)
		scan_fd = fcntl(scan_link_fd, F_DUPFD_CLOEXEC, 0);
}

/*
 * Closes the probes that wait for that, each after a look of its own. The kernel takes long over
 * each, so the mutex is let go meanwhile.
 */
static void close_unclosed(void)
{
	while (unclosed.length && await_mmap_locks() != EDEADLK) {
		int fd = GPOINTER_TO_INT(g_queue_pop_head(&unclosed));

		if (fd < MOST_DESCRIPTORS)
			is_probe[fd] = false;
		g_mutex_unlock(&mutex);
		call_in_child(SYS_close, fd, 0, 0);
		g_mutex_lock(&mutex);
	}
}

/* An old probe goes first, or it and its successor would each report every event. */
bool probe_guard_allows_placing(void)
{
	int code;

	g_mutex_lock(&mutex);
	close_unclosed();
	code = unclosed.length ? EDEADLK : await_mmap_locks();
	if (!code && !is_probe)
		code = start_keeper();
	g_mutex_unlock(&mutex);
	errno = code;
	return !code;
}

void probe_guard_keep(int link_fd)
{
	if (link_fd < MOST_DESCRIPTORS)
		is_probe[link_fd] = true;
}

void probe_guard_close(int link_fd)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

	g_queue_push_tail(&unclosed, GINT_TO_POINTER(link_fd));
	close_unclosed();
}

bool probe_guard_has_unclosed(void)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

	return unclosed.length;
}

static const char *remedy_for(int code)
{
	if (code == EMFILE)
		return "trace fewer processes, or raise ulimit -n";
	if ((code == EPERM || code == EACCES) && geteuid())
		return "run lockprof as root";
	return "see what lockprof doctor says of uprobes";
}

char *probe_guard_explain(int code)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

	if (code != EDEADLK)
		return g_strdup_printf("%s; %s", g_strerror(code), remedy_for(code));
	return g_strdup_printf(
		"the mmap_lock of %s (pid %u) is stuck, so changing a probe now would "
		"stop every fork on this machine; see why with lockprof -p %u -d 1",
		last_stuck.comm, last_stuck.pid, last_stuck.pid);
}
