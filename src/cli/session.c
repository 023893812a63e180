/*
 * A session checks the limits, opens the targets or forks the COMMAND, and creates a tracer. It
 * then polls the tracer for slices. Signals arrive through a signalfd, which the tracer watches
 * together with the targets' exits.
 */
#include "cli/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/ids.h"
#include "capture/capture.h"
#include "capture/probe_guard.h"
#include "cli/message.h"
#include "cli/progress.h"
#include "target/descendants.h"
#include "target/launch.h"
#include "target/memory_limit.h"
#include "target/targets.h"
#include "trace/tracer.h"

#define PROGRESS_NS 250000000
#define NS_PER_MS 1000000
/* Programs, maps and links, and the files of one small program. */
#define LEAST_FILES 96
#define FILES_PER_CPU 3
/* The kernel's types and symbols, the maps, and the verifier, which takes more on newer kernels. */
#define LEAST_MEMORY_MB 80
#define MEMORY_MB_PER_CPU 1
#define LOADING_NICE (-20)

struct session {
	struct session_options options;
	struct features features;
	struct launch *launch;
	struct targets *targets;
	struct tracer *tracer;
	GArray *no_ids;
	char *target;
	int signal_fd;
	sigset_t former_mask;
	/* While the trace runs, these two, `signal_fd` and `targets` are the collector's. */
	bool is_signalled;
	bool interrupted_at_terminal;
	bool is_cutting;
	uint64_t progress_due_ns; /* from the start of the trace */
};

/* This is checked first, since libbpf mistakes some failures to open for missing features. */
static bool may_open_enough(GError **error)
{
	unsigned long least = LEAST_FILES + FILES_PER_CPU * sysconf(_SC_NPROCESSORS_CONF);
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_max >= least ||
	       fail(error, "only %lu files may be open; raise ulimit -n to at least %lu",
		    (unsigned long)limit.rlim_max, least);
}

/* At a cgroup's limit no allocation fails: the kernel kills lockprof, or one of its neighbours. */
static bool may_allocate_enough(GError **error)
{
	unsigned long least_mb =
		LEAST_MEMORY_MB + MEMORY_MB_PER_CPU * sysconf(_SC_NPROCESSORS_CONF);
	unsigned long limit_mb = memory_limit_read("/proc/self").limit_bytes >> 20;

	return limit_mb >= least_mb ||
	       fail(error,
		    "lockprof's cgroup allows only %lu MB; raise its memory.max and "
		    "memory.high (in cgroup v1, memory.limit_in_bytes) to at least %lu MB",
		    limit_mb, least_mb);
}

/* Each process that is traced keeps its files open. */
static void allow_many_files(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

/* A signal that is ignored, as under nohup, stays so. */
static bool catch_signals(struct session *session, GError **error)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action;
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
		if (endings[i] != SIGHUP ||
		    (!sigaction(endings[i], NULL, &action) && action.sa_handler != SIG_IGN))
			sigaddset(&signals, endings[i]);
	session->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (session->signal_fd < 0)
		return fail(error, "cannot watch for signals: %s; raise ulimit -n",
			    g_strerror(errno));
	sigprocmask(SIG_BLOCK, &signals, &session->former_mask);
	return true;
}

static void describe_workers(GString *text, const GArray *pids)
{
	g_autoptr(GArray) descendants = descendants_list(pids);
	uint32_t count = 0;

	FOR_EACH (const uint32_t, pid, descendants)
		count += descendants_is_worker(*pid, pids);
	if (count)
		g_string_append_printf(text, " and %u worker%s", count, count == 1 ? "" : "s");
}

static char *describe(const struct trace_options *trace, const char *by_ids)
{
	bool has_ids = trace->pids->len || trace->tids->len;
	GString *text = g_string_new(has_ids || !trace_has_scope(trace) ? by_ids : "threads");

	if (!has_ids && trace->cgroup && !trace->comm && !trace->has_uid &&
	    !strchr(trace->cgroup, '/'))
		return g_string_free(g_string_assign(text, trace->cgroup), false);
	if (trace->children)
		g_string_append(text,
				trace->pids->len > 1 ? " and their children" : " and its children");
	if (trace_takes_workers(trace))
		describe_workers(text, trace->pids);
	if (trace->comm)
		g_string_append_printf(text, " named %s", trace->comm);
	if (trace->has_uid)
		g_string_append_printf(text, " of user %u", trace->uid);
	if (trace->cgroup)
		g_string_append_printf(text, " in %s%s",
				       strchr(trace->cgroup, '/') ? "cgroup " : "", trace->cgroup);
	if (trace->cpus && trace->cpus->len)
		g_string_append_printf(text, " on %u of the CPUs", trace->cpus->len);
	return g_string_free(text, false);
}

static bool open_targets(struct session *session, int *status, GError **error)
{
	const struct trace_options *trace = session->options.trace;
	g_autoptr(GArray) command = ids_create();
	g_autofree char *name = NULL;
	uint32_t pid;

	if (!trace->command) {
		session->targets = targets_open(trace->pids, trace->tids, error);
		if (session->targets)
			session->target = describe(trace, targets_description(session->targets));
		return session->targets;
	}
	session->launch = launch_prepare(trace->command, session->options.command_output_to_stderr,
					 status, error);
	if (!session->launch)
		return false;
	pid = launch_pid(session->launch);
	name = g_path_get_basename(trace->command[0]);
	session->target = g_strdup_printf("%s (pid %u)", name, pid);
	session->targets = targets_open(g_array_append_val(command, pid), session->no_ids, error);
	return session->targets;
}

static bool take_signal(struct session *session)
{
	struct signalfd_siginfo signal;

	if (read(session->signal_fd, &signal, sizeof(signal)) != sizeof(signal))
		return false;
	session->is_signalled = true;
	session->interrupted_at_terminal = signal.ssi_code == SI_KERNEL;
	return true;
}

static bool is_over(void *context)
{
	struct session *session = context;

	return session->is_signalled || take_signal(session) || targets_ended(session->targets);
}

static bool create_tracer(struct session *session, GError **error)
{
	struct tracer_plan plan = { .options = session->options.trace,
				    .features = &session->features };

	if (!features_probe(&session->features, error) || !catch_signals(session, error))
		return false;
	plan.target = session->target;
	plan.processes = session->launch ? session->no_ids : targets_processes(session->targets);
	plan.command_pid = session->launch ? launch_pid(session->launch) : 0;
	plan.command_path = session->launch ? launch_path(session->launch) : NULL;
	plan.ending =
		(struct ending){ .has_come = is_over,
				 .context = session,
				 .fds = { session->signal_fd, targets_fd(session->targets) } };
	plan.count_events_ns = session->options.progress ? PROGRESS_NS : 0;
	session->tracer = tracer_create(&plan, error);
	return session->tracer;
}

/*
 * Resets every thread, since those that were started meanwhile have inherited the raised priority.
 */
static void reset_priority(void)
{
	g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);
	const char *name;

	setpriority(PRIO_PROCESS, 0, 0);
	while (threads && (name = g_dir_read_name(threads)))
		setpriority(PRIO_PROCESS, strtoul(name, NULL, 10), 0);
}

/*
 * Loading takes half a second of CPU time, which a saturated machine would spread over many. So it
 * goes ahead of other work, unless the user has chosen a priority. A COMMAND has been forked by
 * now.
 */
static bool create_tracer_at_high_priority(struct session *session, GError **error)
{
	bool is_raised =
		!getpriority(PRIO_PROCESS, 0) && !setpriority(PRIO_PROCESS, 0, LOADING_NICE);
	bool is_created = create_tracer(session, error);

	if (is_raised)
		reset_priority();
	return is_created;
}

static bool begin(struct session *session, int *status, GError **error)
{
	if (!may_open_enough(error) || !may_allocate_enough(error) ||
	    !open_targets(session, status, error))
		return false;
	allow_many_files();
	if (!create_tracer_at_high_priority(session, error) ||
	    (!session->options.trace->delay_ns && !tracer_begin(session->tracer, error)))
		return false;
	return !session->launch || launch_start(session->launch, status, error);
}

static void show_progress(struct session *session)
{
	uint64_t elapsed_ns = capture_now_ns() - tracer_start_ns(session->tracer);
	uint64_t duration_ns = session->options.trace->duration_ns;

	if (!session->options.progress || elapsed_ns < session->progress_due_ns)
		return;
	progress_show(&(struct progress){ .target = session->target,
					  .elapsed_ns = duration_ns ? MIN(elapsed_ns, duration_ns)
								    : elapsed_ns,
					  .duration_ns = duration_ns,
					  .events = tracer_count_events(session->tracer) });
	session->progress_due_ns = elapsed_ns + PROGRESS_NS;
}

/* Waits for work for the tracer, too. True if `fd` is readable. */
static bool await_input(struct session *session, int fd, uint64_t most_ms)
{
	int watched[1 + TRACER_FDS] = { fd };
	struct pollfd fds[G_N_ELEMENTS(watched)];

	tracer_fds(session->tracer, watched + 1);
	for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
		fds[i] = (struct pollfd){ .fd = watched[i], .events = POLLIN };
	poll(fds, G_N_ELEMENTS(fds), (int)MIN(TRACER_POLL_MS, most_ms));
	return fds[0].revents;
}

/* If the trace is ended meanwhile, it is an empty one. */
static bool wait_for_delay(struct session *session, GError **error)
{
	uint64_t due_ns = capture_now_ns() + session->options.trace->delay_ns, now_ns;
	struct edge unused;

	while ((now_ns = capture_now_ns()) < due_ns && !is_over(session)) {
		await_input(session, session->signal_fd, (due_ns - now_ns) / NS_PER_MS + 1);
		tracer_poll(session->tracer, &unused);
	}
	return tracer_begin(session->tracer, error);
}

enum session_event session_wait(struct session *session, int fd, struct profile **slice)
{
	struct edge edge;

	while (!(*slice = tracer_poll(session->tracer, &edge))) {
		show_progress(session);
		if (await_input(session, fd, TRACER_POLL_MS))
			return SESSION_INPUT;
	}
	if (edge.is_cut)
		session->is_cutting = false;
	if (edge.is_last && session->options.progress)
		progress_erase();
	return edge.is_last ? SESSION_LAST_SLICE : SESSION_SLICE;
}

void session_cut(struct session *session)
{
	if (!session->is_cutting)
		tracer_cut(session->tracer);
	session->is_cutting = true;
}

bool session_is_cutting(const struct session *session)
{
	return session->is_cutting;
}

void session_stop(struct session *session)
{
	tracer_stop(session->tracer);
}

/* From here on, another Ctrl-C ends lockprof at once. */
static void release_signals(struct session *session)
{
	if (session->signal_fd < 0)
		return;
	while (take_signal(session))
		;
	close(session->signal_fd);
	session->signal_fd = -1;
	sigprocmask(SIG_SETMASK, &session->former_mask, NULL);
}

struct session *session_open(const struct session_options *options, GError **error)
{
	struct session *session = g_new0(struct session, 1);
	int command_status = 0;

	session->options = *options;
	session->no_ids = ids_create();
	session->signal_fd = -1;
	if (!begin(session, &command_status, error) ||
	    (options->trace->delay_ns && !wait_for_delay(session, error))) {
		if (command_status)
			(*error)->code = command_status;
		session_close(session);
		return NULL;
	}
	return session;
}

static void warn_of_unclosed_probes(void)
{
	if (!probe_guard_has_unclosed())
		return;

	g_autofree char *cause = probe_guard_explain(EDEADLK);
	g_autofree char *text = g_strconcat(
		"the probes stay in until the process lockprof-keeper can take them out: ", cause,
		NULL);

	message_warning(text);
}

int session_close(struct session *session)
{
	int status = 0;

	if (session->tracer)
		tracer_end(session->tracer);
	release_signals(session);
	tracer_destroy(session->tracer);
	warn_of_unclosed_probes();
	if (session->launch && session->interrupted_at_terminal)
		launch_await(session->launch);
	if (session->launch)
		status = launch_finish(session->launch);
	g_clear_pointer(&session->targets, targets_destroy);
	g_array_unref(session->no_ids);
	g_free(session->target);
	g_free(session);
	return status;
}
