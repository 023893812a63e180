/*
 * Decides whether a command takes an option. The parser, the help and the completions all ask here.
 */
#include "cli/command.h"

#include "cli/options.h"

static bool is_listed(const char *names, const struct option_spec *option)
{
	g_auto(GStrv) list = g_strsplit(names ? names : "", " ", -1);

	return g_strv_contains((const char *const *)list, option->name);
}

bool command_takes(const struct command *command, const struct option_spec *option)
{
	if (is_listed(command->adds, option))
		return true;
	if (option->own || is_listed(command->omits, option))
		return false;
	if (command->offline && option_needs_tracing(option))
		return false;
	return command->groups & 1U << option->group;
}
