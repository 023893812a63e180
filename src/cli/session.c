#include "cli/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "capture/capture.h"
#include "cli/progress.h"
#include "profile/error.h"
#include "resolve/tracer.h"
#include "target/launch.h"
#include "target/targets.h"

#define PROGRESS_NS 250000000
#define NS_PER_MS 1000000

struct session {
	const struct session_options *options;
	struct features features;
	struct launch *launch;
	struct targets *targets;
	struct tracer *tracer;
	GArray *no_ids;
	char *target;
	int signal_fd;
	sigset_t former_mask;
	bool interrupted_at_terminal;
};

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

static bool open_targets(struct session *session, int *status, GError **error)
{
	const struct trace_options *trace = session->options->trace;
	g_autoptr(GArray) command = g_array_new(false, false, sizeof(uint32_t));
	g_autofree char *name = NULL;
	uint32_t pid;

	if (!trace->command) {
		session->targets = targets_open(trace->pids, trace->tids, error);
		if (session->targets)
			session->target = g_strdup(targets_description(session->targets));
		return session->targets;
	}
	session->launch = launch_prepare(trace->command, session->options->command_output_to_stderr,
					 status, error);
	if (!session->launch)
		return false;
	pid = launch_pid(session->launch);
	name = g_path_get_basename(trace->command[0]);
	session->target = g_strdup_printf("%s (pid %u)", name, pid);
	session->targets = targets_open(g_array_append_val(command, pid), session->no_ids, error);
	return session->targets;
}

static bool begin(struct session *session, int *status, GError **error)
{
	struct tracer_plan plan = { .options = session->options->trace,
				    .features = &session->features };

	if (!open_targets(session, status, error) || !features_probe(&session->features, error) ||
	    !catch_signals(session, error))
		return false;
	allow_many_files();
	plan.target = session->target;
	plan.processes = session->launch ? session->no_ids : targets_processes(session->targets);
	plan.command_pid = session->launch ? launch_pid(session->launch) : 0;
	session->tracer = tracer_create(&plan, error);
	return session->tracer &&
	       (!session->launch || launch_start(session->launch, status, error));
}

static bool is_signalled(struct session *session)
{
	struct signalfd_siginfo signal;

	if (read(session->signal_fd, &signal, sizeof(signal)) != sizeof(signal))
		return false;
	session->interrupted_at_terminal = signal.ssi_code == SI_KERNEL;
	return true;
}

static void trace_until_the_end(struct session *session)
{
	struct progress progress = { .target = session->target,
				     .duration_ns = session->options->trace->duration_ns };
	struct pollfd fds[2 + TRACER_FDS] = { { .fd = session->signal_fd },
					      { .fd = targets_fd(session->targets) } };
	uint64_t shown_ns = 0;
	int tracer[TRACER_FDS];

	tracer_fds(session->tracer, tracer);
	for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
		fds[i] = (struct pollfd){ .fd = i < 2 ? fds[i].fd : tracer[i - 2],
					  .events = POLLIN };
	while (!is_signalled(session) && !targets_ended(session->targets)) {
		uint64_t timeout_ms = TRACER_POLL_MS;

		tracer_poll(session->tracer);
		progress.elapsed_ns = capture_now_ns() - tracer_start_ns(session->tracer);
		if (progress.duration_ns && progress.elapsed_ns >= progress.duration_ns)
			break;
		if (progress.duration_ns)
			timeout_ms =
				MIN(timeout_ms,
				    (progress.duration_ns - progress.elapsed_ns) / NS_PER_MS + 1);
		if (session->options->progress && progress.elapsed_ns >= shown_ns) {
			progress.events = tracer_count_events(session->tracer);
			progress_show(&progress);
			shown_ns = progress.elapsed_ns + PROGRESS_NS;
		}
		poll(fds, G_N_ELEMENTS(fds), (int)timeout_ms);
	}
	if (session->options->progress)
		progress_erase();
}

/* From here on, another Ctrl-C ends lockprof at once. */
static void release_signals(struct session *session)
{
	if (session->signal_fd < 0)
		return;
	while (is_signalled(session))
		;
	close(session->signal_fd);
	session->signal_fd = -1;
	sigprocmask(SIG_SETMASK, &session->former_mask, NULL);
}

bool session_run(const struct session_options *options, struct session_result *result,
		 GError **error)
{
	g_autoptr(GArray) no_ids = g_array_new(false, false, sizeof(uint32_t));
	struct session session = { .options = options, .no_ids = no_ids, .signal_fd = -1 };
	bool began = begin(&session, &result->command_status, error);

	if (began) {
		trace_until_the_end(&session);
		result->profile = tracer_slice(session.tracer, true);
	}
	release_signals(&session);
	tracer_destroy(session.tracer);
	if (session.launch) {
		if (session.interrupted_at_terminal)
			launch_await(session.launch);

		int status = launch_finish(session.launch);

		if (began)
			result->command_status = status;
	}
	g_clear_pointer(&session.targets, targets_destroy);
	g_free(session.target);
	return began;
}
