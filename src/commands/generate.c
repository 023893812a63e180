/* lockprof generate prints the man page or a shell's completion, from the tables of the parser. */
#include "commands/commands.h"
#include "cli/completion.h"
#include "cli/destination.h"
#include "cli/man.h"
#include "cli/options.h"
#include "cli/values.h"

/* In the order of the command's choices. */
static void (*const writers[])(FILE *out, const struct command *const *commands) = {
	man_write,
	completion_write_bash,
	completion_write_zsh,
};

static int run(const struct settings *settings, GError **error)
{
	g_autoptr(destination_t) destination = NULL;
	FILE *out;
	int index;

	if (!value_choice(settings->operands->pdata[0], command_generate.choices, &index, error))
		return (*error)->code;
	destination = destination_open(NULL, error);
	out = destination ? destination_begin(destination, error) : NULL;
	if (!out)
		return (*error)->code;
	writers[index](out, all_commands);
	return destination_commit(destination, error) ? 0 : (*error)->code;
}

static const struct example examples[] = {
	{ "lockprof generate man | man -l -", "read the man page" },
	{ "source <(lockprof generate bash)", "complete options in this shell" },
	{ NULL, NULL },
};

const struct command command_generate = {
	.name = "generate",
	.usage = "lockprof generate man|bash|zsh",
	.summary = "Print the man page, or the completion for a shell.",
	.examples = examples,
	.groups = 1U << GROUP_GENERAL,
	.offline = true,
	.least_operands = 1,
	.most_operands = 1,
	.choices = "man|bash|zsh",
	.run = run,
};
