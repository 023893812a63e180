/* Chooses the command, and turns its outcome into one message and an exit status. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands/commands.h"
#include "cli/destination.h"
#include "cli/help.h"
#include "cli/message.h"
#include "cli/parser.h"

static const struct command *find_command(const char *word)
{
	for (size_t i = 0; word && all_commands[i]; i++)
		if (!g_strcmp0(all_commands[i]->name, word))
			return all_commands[i];
	return all_commands[0];
}

static bool describe(const struct command *command, const struct settings *settings, GError **error)
{
	g_autoptr(destination_t) destination = destination_open(NULL, error);
	FILE *out = destination ? destination_begin(destination, error) : NULL;

	if (!out)
		return false;
	if (settings->help)
		help_write(out, command, all_commands);
	else
		fputs("lockprof " LOCKPROF_VERSION "\n", out);
	return destination_commit(destination, error);
}

static int run(int argc, char **argv, GError **error)
{
	const struct command *command = find_command(argv[1]);
	int skipped = command->name ? 1 : 0;
	g_auto(settings_t) settings = { 0 };

	if (!parser_read(&settings, command, argc - skipped, argv + skipped, error))
		return (*error)->code;
	if (settings.help || settings.version)
		return describe(command, &settings, error) ? 0 : (*error)->code;
	return command->run(&settings, error);
}

static void end_for_lack_of_memory(void)
{
	static const char line[] =
		"lockprof: out of memory; raise ulimit -v, or narrow the target or --max-entries\n";
	G_GNUC_UNUSED ssize_t ignored = write(STDERR_FILENO, line, sizeof(line) - 1);

	_exit(EXIT_FAILURE);
}

/* GLib takes a failed allocation for a fault in the program, and ends it with a trap. */
static void on_glib_error(const char *domain, GLogLevelFlags level, const char *text, void *unused)
{
	if (strstr(text, "failed to allocate"))
		end_for_lack_of_memory();
	g_log_default_handler(domain, level, text, unused);
}

/* In its printf functions, a newer GLib aborts without calling that handler. */
static void on_abort(int number)
{
	(void)number;
	if (errno == ENOMEM) // NOLINT(bugprone-signal-handler,cert-sig30-c): POSIX allows it
		end_for_lack_of_memory();
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	int status;

	g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, on_glib_error, NULL);
	signal(SIGABRT, on_abort);
	status = run(argc, argv, &error);
	if (error)
		message_error(error->message);
	return status;
}
