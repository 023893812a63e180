#include <glib/gstdio.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target/launch.h"

static char *folder;

static struct launch *prepare(const char *script)
{
	char *command[] = { "sh", "-c", (char *)script, NULL };
	int status = -1;
	struct launch *launch = launch_prepare(command, false, &status, NULL);

	g_assert_nonnull(launch);
	g_assert_cmpint(status, ==, 0);
	return launch;
}

static struct launch *start(struct launch *launch)
{
	int status;

	g_assert_true(launch_start(launch, &status, NULL));
	return launch;
}

static struct launch *await(struct launch *launch, int state)
{
	siginfo_t child;

	g_assert_no_errno(waitid(P_PID, launch_pid(launch), &child, state | WNOWAIT));
	return launch;
}

static int status_of(const char *script)
{
	return launch_finish(await(start(prepare(script)), WEXITED));
}

static char *write_file(const char *name, const char *text, int mode)
{
	char *path = g_build_filename(folder, name, NULL);

	g_assert_true(g_file_set_contents_full(path, text, -1, 0, mode, NULL));
	return path;
}

static void the_status_is_as_a_shell_gives_it(void)
{
	g_assert_cmpint(status_of("exit 0"), ==, 0);
	g_assert_cmpint(status_of("exit 7"), ==, 7);
	g_assert_cmpint(status_of("kill -TERM $$"), ==, 143);
	g_assert_cmpint(status_of("kill -KILL $$"), ==, 137);
}

static void the_status_survives_an_ignored_sigchld(void)
{
	signal(SIGCHLD, SIG_IGN);
	g_assert_cmpint(status_of("exit 7"), ==, 7);
}

/* Each stops itself once its trap is set. */
static void being_ended_by_lockprof_is_no_failure(void)
{
	const char *scripts[] = {
		"kill -STOP $$; exec sleep 60",
		"trap 'exit 143' TERM; kill -STOP $$; while sleep 0.01; do :; done",
		"trap '' TERM; kill -STOP $$; exec sleep 60",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(scripts); i++) {
		struct launch *launch = await(start(prepare(scripts[i])), WSTOPPED);
		pid_t pid = launch_pid(launch);

		g_assert_cmpint(launch_finish(launch), ==, 0);
		g_assert_cmpint(kill(pid, 0), ==, -1);
	}
}

static void dying_of_ctrl_c_is_130(void)
{
	struct launch *launch;

	signal(SIGINT, SIG_DFL);
	launch = start(prepare("exec sleep 60"));
	kill(launch_pid(launch), SIGINT);
	launch_await(launch);
	g_assert_cmpint(launch_finish(launch), ==, 130);
}

static void an_awaited_command_finishes_its_clean_up(void)
{
	struct launch *launch = start(prepare("sleep 0.05; exit 5"));

	launch_await(launch);
	g_assert_cmpint(launch_finish(launch), ==, 5);
}

static void a_command_that_is_not_started_never_runs(void)
{
	g_autofree char *trace = g_build_filename(folder, "ran", NULL);
	g_autofree char *script = g_strdup_printf(": >'%s'", trace);
	int how, ended = 0;

	g_assert_cmpint(launch_finish(prepare(script)), ==, 0);
	/* Nor when lockprof dies first; its orphan then comes to us. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (!fork()) {
		prepare(script);
		_exit(0);
	}
	while (wait(&how) > 0)
		ended++;
	prctl(PR_SET_CHILD_SUBREAPER, 0);
	g_assert_cmpint(ended, ==, 2);
	g_assert_false(g_file_test(trace, G_FILE_TEST_EXISTS));
}

static void assert_refused(const char *name, int expected, const char *cause)
{
	char *command[] = { (char *)name, NULL };
	g_autoptr(GError) error = NULL;
	int status;

	g_assert_null(launch_prepare(command, false, &status, &error));
	g_assert_cmpint(status, ==, expected);
	g_assert_nonnull(strstr(error->message, cause));
}

static void a_bad_command_is_found_before_the_start(void)
{
	g_autofree char *text = write_file("notes", "", 0600);
	g_autofree char *path = g_strdup(g_getenv("PATH"));

	assert_refused("no-such-command-anywhere", 127, "not found");
	assert_refused("/nonexistent/program", 127, "not found");
	assert_refused("", 127, "not found");
	assert_refused(text, 126, "chmod");
	assert_refused(folder, 126, "directory");
	g_setenv("PATH", folder, true);
	assert_refused("notes", 126, "chmod");
	g_setenv("PATH", path, true);
	g_unlink(text);
}

static void the_search_passes_over_a_file_that_cannot_run(void)
{
	g_autofree char *decoy = write_file("sh", "", 0600);
	g_autofree char *path = g_strdup(g_getenv("PATH"));
	g_autofree char *longer = g_strconcat(folder, ":", path, NULL);

	g_setenv("PATH", longer, true);
	g_assert_cmpint(status_of("exit 4"), ==, 4);
	g_setenv("PATH", path, true);
	g_unlink(decoy);
}

static void a_missing_interpreter_is_126(void)
{
	g_autofree char *script = write_file("script", "#!/nonexistent/shell\n", 0700);
	g_autoptr(GError) error = NULL;
	char *command[] = { script, NULL };
	int status;
	struct launch *launch = launch_prepare(command, false, &status, NULL);

	g_assert_false(launch_start(launch, &status, &error));
	g_assert_cmpint(status, ==, 126);
	g_assert_nonnull(strstr(error->message, "interpreter"));
	g_assert_cmpint(launch_finish(launch), ==, 0);
	g_unlink(script);
}

static void output_can_go_to_standard_error(void)
{
	char *command[] = { "echo", "greeting", NULL };
	int status;

	if (g_test_subprocess()) {
		launch_finish(await(start(launch_prepare(command, true, &status, NULL)), WEXITED));
		return;
	}
	g_test_trap_subprocess(NULL, 0, 0);
	g_test_trap_assert_stderr("greeting\n");
	g_test_trap_assert_stdout_unmatched("*greeting*");
}

#define ADD(test) g_test_add_func("/launch/" #test, test)

int main(int argc, char **argv)
{
	int status;

	g_test_init(&argc, &argv, NULL);
	folder = g_dir_make_tmp(NULL, NULL);
	ADD(the_status_is_as_a_shell_gives_it);
	ADD(the_status_survives_an_ignored_sigchld);
	ADD(being_ended_by_lockprof_is_no_failure);
	ADD(dying_of_ctrl_c_is_130);
	ADD(an_awaited_command_finishes_its_clean_up);
	ADD(a_command_that_is_not_started_never_runs);
	ADD(a_bad_command_is_found_before_the_start);
	ADD(the_search_passes_over_a_file_that_cannot_run);
	ADD(a_missing_interpreter_is_126);
	ADD(output_can_go_to_standard_error);
	status = g_test_run();
	g_rmdir(folder);
	g_free(folder);
	return status;
}
