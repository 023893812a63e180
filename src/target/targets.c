/*
 * Holds a descriptor for each process and thread that was named, so that an id which is used again
 * cannot be mistaken for it.
 */
#include "target/targets.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/each.h"
#include "base/error.h"
#include "base/ids.h"
#include "target/status.h"

/* Descriptors are -1 once what they watch has ended. */
struct watch {
	uint32_t id;
	int fd;
};

struct targets {
	GArray *pids;	   /* of uint32_t */
	GArray *processes; /* of struct watch, with pidfds */
	GArray *threads; /* of struct watch, with status files: threads have no pidfd before 6.9 */
	int epoll_fd;
	char *description;
};

/* A pidfd is readable once every thread has exited, whether or not the process is reaped. */
static bool process_ended(int pidfd)
{
	struct pollfd ended = { .fd = pidfd, .events = POLLIN };

	return poll(&ended, 1, 0) > 0;
}

static void watch_close(void *element)
{
	struct watch *watch = element;

	if (watch->fd >= 0)
		close(watch->fd);
	watch->fd = -1;
}

static GArray *watches_create(void)
{
	GArray *watches = g_array_new(false, false, sizeof(struct watch));

	g_array_set_clear_func(watches, watch_close);
	return watches;
}

static bool no_such_process(uint32_t pid, GError **error)
{
	return fail(error, "no such process: %u; find its pid with ps or pgrep", pid);
}

static bool cannot_watch(const char *what, uint32_t id, GError **error)
{
	return fail(error, "cannot watch %s %u: %s; run as root, and check ulimit -n", what, id,
		    g_strerror(errno));
}

static bool check_process(uint32_t pid, GError **error)
{
	uint32_t owner = status_process_of(pid);

	if (!owner)
		return no_such_process(pid, error);
	if (owner != pid)
		return fail(error,
			    "%u is a thread of process %u; use -t %u for the thread, or "
			    "-p %u for the whole process",
			    pid, owner, pid, owner);
	return true;
}

static bool add_process(struct targets *targets, uint32_t pid, GError **error)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT };
	struct watch watch = { .id = pid };

	if (ids_contain(targets->pids, pid))
		return true;
	if (pid == (uint32_t)getpid())
		return fail(error, "process %u is lockprof itself; name another process", pid);
	watch.fd = syscall(SYS_pidfd_open, pid, 0);
	if (watch.fd < 0)
		return errno == ESRCH ? no_such_process(pid, error)
				      : cannot_watch("process", pid, error);
	g_array_append_val(targets->processes, watch);
	g_array_append_val(targets->pids, pid);
	if (process_ended(watch.fd))
		return fail(error, "process %u has already exited; name one that is running", pid);
	if (epoll_ctl(targets->epoll_fd, EPOLL_CTL_ADD, watch.fd, &event))
		return cannot_watch("process", pid, error);
	return true;
}

/* Leaves out a thread that is in none of `pids`, if there are any. */
static bool add_thread(struct targets *targets, uint32_t tid, const GArray *pids, GError **error)
{
	struct watch watch = { .id = tid, .fd = status_open(tid) };
	struct status status;

	if (watch.fd < 0 && errno != ENOENT && errno != ESRCH)
		return cannot_watch("thread", tid, error);
	if (watch.fd < 0 || !status_read(watch.fd, &status) || status.exited) {
		watch_close(&watch);
		return fail(error, "no such thread: %u; list a process's threads with ps -T -p PID",
			    tid);
	}
	if (pids->len && !ids_contain(pids, status.pid)) {
		watch_close(&watch);
		return true;
	}
	g_array_append_val(targets->threads, watch);
	return add_process(targets, status.pid, error);
}

static bool add_all(struct targets *targets, const GArray *pids, const GArray *tids, GError **error)
{
	g_autoptr(GArray) seen = ids_create();

	for (guint i = 0; i < pids->len; i++) {
		uint32_t pid = g_array_index(pids, uint32_t, i);

		if (!check_process(pid, error) || (!tids->len && !add_process(targets, pid, error)))
			return false;
	}
	for (guint i = 0; i < tids->len; i++) {
		uint32_t tid = g_array_index(tids, uint32_t, i);

		if (!ids_contain(seen, tid) && !add_thread(targets, tid, pids, error))
			return false;
		g_array_append_val(seen, tid);
	}
	if (tids->len && !targets->threads->len)
		return fail(error,
			    "none of the threads (-t) is in the traced processes, so nothing "
			    "would be traced; give -t alone");
	return true;
}

/* A task chooses its own name, and this one goes to the terminal. */
static char *printable_name(uint32_t id)
{
	g_autofree char *raw = status_read_file(id, "comm");
	g_autofree char *valid = NULL;
	GString *name;

	if (!raw || strlen(raw) < 2)
		return g_strdup("?");
	valid = g_utf8_make_valid(raw, (gssize)strlen(raw) - 1);
	name = g_string_new(NULL);
	for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
		gunichar character = g_utf8_get_char(at);

		g_string_append_unichar(name, g_unichar_isprint(character) ? character : '?');
	}
	return g_string_free(name, false);
}

static char *describe(const GArray *watches, const char *id_kind, const char *plural)
{
	g_autofree char *name = NULL;
	uint32_t id;

	if (!watches->len)
		return g_strdup("the whole system");
	if (watches->len > 1)
		return g_strdup_printf("%u %s", watches->len, plural);
	id = g_array_index(watches, struct watch, 0).id;
	name = printable_name(id);
	return g_strdup_printf("%s (%s %u)", name, id_kind, id);
}

struct targets *targets_open(const GArray *pids, const GArray *tids, GError **error)
{
	struct targets *targets;
	int epoll_fd;

	if (status_is_foreign()) {
		(void)fail(error, "/proc belongs to another PID namespace; mount this one's, "
				  "as unshare --mount-proc does");
		return NULL;
	}
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0) {
		(void)fail(error, "cannot watch the targets: %s; check ulimit -n",
			   g_strerror(errno));
		return NULL;
	}
	targets = g_new0(struct targets, 1);
	targets->epoll_fd = epoll_fd;
	targets->pids = ids_create();
	targets->processes = watches_create();
	targets->threads = watches_create();
	if (!add_all(targets, pids, tids, error)) {
		targets_destroy(targets);
		return NULL;
	}
	targets->description = tids->len ? describe(targets->threads, "tid", "threads")
					 : describe(targets->processes, "pid", "processes");
	return targets;
}

void targets_destroy(struct targets *targets)
{
	if (!targets)
		return;
	g_array_unref(targets->pids);
	g_array_unref(targets->processes);
	g_array_unref(targets->threads);
	close(targets->epoll_fd);
	g_free(targets->description);
	g_free(targets);
}

const char *targets_description(const struct targets *targets)
{
	return targets->description;
}

const GArray *targets_processes(const struct targets *targets)
{
	return targets->pids;
}

int targets_fd(const struct targets *targets)
{
	return targets->epoll_fd;
}

static bool all_ended(GArray *watches, bool (*ended)(int fd))
{
	bool all = watches->len;

	FOR_EACH (struct watch, watch, watches) {
		if (watch->fd >= 0 && ended(watch->fd))
			watch_close(watch);
		all = all && watch->fd < 0;
	}
	return all;
}

bool targets_ended(struct targets *targets)
{
	struct epoll_event event;

	/* Each process fires once. Closing its pidfd is not enough: a child may hold a copy. */
	while (epoll_wait(targets->epoll_fd, &event, 1, 0) > 0)
		continue;
	return all_ended(targets->processes, process_ended) ||
	       all_ended(targets->threads, status_has_ended);
}
