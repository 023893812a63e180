/*
 * The child is forked early, and waits on a socket for the word to exec. The socket closes at the
 * exec, so the parent learns either that it worked or its errno.
 */
#include "target/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"

#define GRACE_MS 2000
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum {
	STATUS_CANNOT_RUN = 126,
	STATUS_NOT_FOUND = 127,
	STATUS_SIGNAL = 128
};

struct launch {
	char *path;
	pid_t pid;
	int pidfd;
	/* A byte from the child: ready. A byte to it: go. Then an errno, or the end at its exec. */
	int channel;
	bool started;
};

/* 0 if the file looks as if it could be executed, else the errno that exec would give. */
static int exec_errno(const char *path)
{
	struct stat file;

	if (stat(path, &file))
		return errno;
	if (S_ISDIR(file.st_mode))
		return EISDIR;
	if (!S_ISREG(file.st_mode))
		return EACCES;
	return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) ? errno : 0;
}

/* As in a shell, a file that cannot be executed is the answer only if there is no better one. */
static char *search_path(const char *name)
{
	const char *list = g_getenv("PATH");
	g_auto(GStrv) folders = g_strsplit(list ? list : DEFAULT_PATH, ":", -1);
	g_autofree char *fallback = NULL;

	for (char **folder = folders; *folder; folder++) {
		g_autofree char *path = g_strconcat(**folder ? *folder : ".", "/", name, NULL);

		if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
			continue;
		if (!exec_errno(path))
			return g_steal_pointer(&path);
		if (!fallback)
			fallback = g_steal_pointer(&path);
	}
	return g_steal_pointer(&fallback);
}

static bool cannot_run(const char *path, int code, int *status, GError **error)
{
	*status = STATUS_CANNOT_RUN;
	/* The file itself has been seen, so what is missing is what it names. */
	if (code == ENOENT)
		return fail(error,
			    "cannot run %s: its interpreter is missing; check its #! line "
			    "or its dynamic loader",
			    path);
	return fail(error, "cannot run %s: %s; %s", path, g_strerror(code),
		    code == EACCES ? "make it executable (chmod +x)" : "name a program after --");
}

static char *find_program(const char *name, int *status, GError **error)
{
	bool is_path = strchr(name, '/');
	g_autofree char *path = is_path ? g_strdup(name) : search_path(name);
	int code = path ? exec_errno(path) : ENOENT;

	if (!code)
		return g_steal_pointer(&path);
	if (code == ENOENT || code == ENOTDIR) {
		*status = STATUS_NOT_FOUND;
		(void)fail(error, "%s: command not found; %s", name,
			   is_path ? "check the path" : "check its name, or give its full path");
	} else {
		cannot_run(path, code, status, error);
	}
	return NULL;
}

/* The parent may have threads: nothing here allocates or takes a lock. */
static G_NORETURN void run_child(const char *path, char *const *command, bool output_to_stderr,
				 int channel)
{
	char byte = 0;
	int code;

	/* The name that exec will give, so that the child can be described while it waits. */
	prctl(PR_SET_NAME, strrchr(path, '/') + 1);
	if (output_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (send(channel, &byte, 1, MSG_NOSIGNAL) != 1 ||
	    TEMP_FAILURE_RETRY(recv(channel, &byte, 1, 0)) != 1)
		_exit(0);
	/* The path has a slash, so execvp only adds the shell for a script with no #! line. */
	execvp(path, command);
	code = errno;
	send(channel, &code, sizeof(code), MSG_NOSIGNAL);
	_exit(STATUS_CANNOT_RUN);
}

/* Returns 0 or an errno. */
static int fork_child(struct launch *launch, char *const *command, bool output_to_stderr)
{
	struct sigaction keep_zombies = { .sa_handler = SIG_DFL }, inherited;
	int ends[2], code;
	char ready;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return errno;
	/* If SIGCHLD is ignored, the kernel throws the exit status away. */
	sigaction(SIGCHLD, NULL, &inherited);
	if (inherited.sa_handler == SIG_IGN)
		sigaction(SIGCHLD, &keep_zombies, NULL);
	launch->channel = ends[0];
	launch->pid = fork();
	if (!launch->pid) {
		sigaction(SIGCHLD, &inherited, NULL);
		close(ends[0]);
		run_child(launch->path, command, output_to_stderr, ends[1]);
	}
	code = errno;
	close(ends[1]);
	if (launch->pid < 0)
		return code;
	TEMP_FAILURE_RETRY(recv(launch->channel, &ready, 1, 0));
	launch->pidfd = syscall(SYS_pidfd_open, launch->pid, 0);
	return launch->pidfd < 0 ? errno : 0;
}

static void launch_free(struct launch *launch)
{
	if (launch->channel >= 0)
		close(launch->channel);
	if (launch->pidfd >= 0)
		close(launch->pidfd);
	g_free(launch->path);
	g_free(launch);
}

static void discard(struct launch *launch)
{
	if (launch->pid > 0) {
		kill(launch->pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(launch->pid, NULL, 0));
	}
	launch_free(launch);
}

struct launch *launch_prepare(char *const *command, bool output_to_stderr, int *status,
			      GError **error)
{
	struct launch *launch;
	char *path;
	int code;

	*status = 0;
	path = find_program(command[0], status, error);
	if (!path)
		return NULL;
	launch = g_new(struct launch, 1);
	*launch = (struct launch){ .path = path, .pidfd = -1, .channel = -1 };
	code = fork_child(launch, command, output_to_stderr);
	if (code) {
		(void)fail(error, "cannot start a process for %s: %s; check the limits (ulimit -a)",
			   path, g_strerror(code));
		discard(launch);
		return NULL;
	}
	return launch;
}

uint32_t launch_pid(const struct launch *launch)
{
	return launch->pid;
}

const char *launch_path(const struct launch *launch)
{
	return launch->path;
}

bool launch_start(struct launch *launch, int *status, GError **error)
{
	int code;

	*status = 0;
	/* A child that a signal has ended meanwhile is no error here: launch_finish() tells. */
	if (send(launch->channel, "", 1, MSG_NOSIGNAL) == 1 &&
	    TEMP_FAILURE_RETRY(recv(launch->channel, &code, sizeof(code), 0)) == sizeof(code))
		return cannot_run(launch->path, code, status, error);
	launch->started = true;
	return true;
}

static bool ends_within(const struct launch *launch, int limit_ms)
{
	struct pollfd ended = { .fd = launch->pidfd, .events = POLLIN };

	return TEMP_FAILURE_RETRY(poll(&ended, 1, limit_ms)) > 0;
}

void launch_await(struct launch *launch)
{
	if (launch->started)
		ends_within(launch, GRACE_MS);
}

static void terminate(const struct launch *launch)
{
	kill(launch->pid, SIGTERM);
	/* A stopped process would never see it. */
	kill(launch->pid, SIGCONT);
	if (ends_within(launch, GRACE_MS))
		return;
	kill(launch->pid, SIGKILL);
	/* One that is stuck in the kernel outlasts even this, and must not hold up the report. */
	ends_within(launch, GRACE_MS);
}

int launch_finish(struct launch *launch)
{
	int how, status = 0;
	bool terminated;

	if (!launch->started) {
		discard(launch);
		return 0;
	}
	terminated = !ends_within(launch, 0);
	if (terminated)
		terminate(launch);
	if (waitpid(launch->pid, &how, WNOHANG) == launch->pid)
		status = WIFSIGNALED(how) ? STATUS_SIGNAL + WTERMSIG(how) : WEXITSTATUS(how);
	launch_free(launch);
	/* Shells and the JVM catch SIGTERM and exit with the status that it would have given. */
	if (terminated && (status == STATUS_SIGNAL + SIGTERM || status == STATUS_SIGNAL + SIGKILL))
		return 0;
	return status;
}
