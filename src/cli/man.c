/* Writes the man page in roff. All but its heading, environment and ending come from the tables. */
#include "cli/man.h"

#include "capture/features.h"
#include "cli/options.h"

static const char heading[] = ".TH LOCKPROF 1 \"\" \"lockprof " LOCKPROF_VERSION "\"\n"
			      ".nh\n"
			      ".ad l\n"
			      ".SH NAME\n"
			      "lockprof \\- lock contention analyzer\n";

static const char ending[] =
	".SH EXIT STATUS\n"
	"The first that applies:\n"
	".TP\n2\nWrong usage.\n"
	".TP\n1\nCould not trace, read or write.\n"
	".TP\n127, 126\nThe COMMAND was not found, or could not run.\n"
	".TP\nother\nThe COMMAND's own failure, or 128 + its signal, after the report.\n"
	".TP\n3\nA gate tripped.\n"
	".TP\n0\nDone, also when nothing was contended.\n"
	".SH SEE ALSO\n"
	"The manual, in\n.I share/doc/lockprof\nunder the prefix of the installation.\n"
	".PP\n.BR perf\\-lock (1),\n.BR futex (2),\n.BR capabilities (7)\n";

static void put_text(FILE *out, const char *text)
{
	g_autoptr(GString) roff = g_string_new(text);

	g_string_replace(roff, "\\", "\\e", 0);
	g_string_replace(roff, "-", "\\-", 0);
	g_string_replace(roff, "'", "\\(aq", 0);
	fprintf(out, "\\&%s", roff->str);
}

static void put_line(FILE *out, const char *request, const char *text)
{
	fprintf(out, "%s\n", request);
	put_text(out, text);
	fputc('\n', out);
}

static void put_entry(FILE *out, const char *term, const char *text)
{
	put_line(out, ".TP\n.B", term);
	put_text(out, text);
	fputc('\n', out);
}

/* Returns a sentence on which commands take the option, or NULL if all do. */
static char *list_takers(const struct option_spec *option, const struct command *const *commands)
{
	g_autoptr(GString) names = g_string_new(NULL);
	bool all = true;

	for (; *commands; commands++) {
		if (command_takes(*commands, option))
			g_string_append_printf(names, "%s%s", names->len ? ", " : "",
					       (*commands)->name ?: "lockprof itself");
		else
			all = false;
	}
	return all ? NULL : g_strdup_printf("For %s.", names->str);
}

static void put_option(FILE *out, const struct option_spec *option,
		       const struct command *const *commands)
{
	g_autoptr(GString) term = g_string_new(NULL);
	g_autofree char *help = option_describe(option), *takers = list_takers(option, commands);

	if (option->letter)
		g_string_append_printf(term, "-%c, ", option->letter);
	g_string_append_printf(term, "--%s", option->name);
	if (option->value)
		g_string_append_printf(term, " %s", option->value);
	put_entry(out, term->str, help);
	if (takers)
		put_line(out, ".br", takers);
}

static void put_options(FILE *out, const struct command *const *commands)
{
	fputs(".SH OPTIONS\n", out);
	for (unsigned group = 0; group < GROUP_COUNT; group++) {
		fprintf(out, ".SS %s\n", option_group_titles[group]);
		for (size_t i = 0; i < option_count; i++)
			if (option_specs[i].group == group)
				put_option(out, &option_specs[i], commands);
	}
}

static void put_environment(FILE *out)
{
	g_autoptr(GString) features = g_string_new("Kernel features to do without, with commas:");

	for (int i = 0; i < FEATURE_COUNT; i++)
		g_string_append_printf(features, " %s%c", feature_infos[i].name,
				       i + 1 < FEATURE_COUNT ? ',' : '.');
	fputs(".SH ENVIRONMENT\n", out);
	put_entry(out, "LOCKPROF_WITHOUT", features->str);
	put_entry(out, "LOCKPROF_HOOK_TIMES",
		  "If set, show the longest run of each hook that has interrupts off.");
	put_entry(out, "LOCKPROF_NO_NAMES", "If 1, judge sleeps without the names of frameworks.");
	put_entry(out, "LOCKPROF_BPF_LOG", "If set, show why the kernel refuses a BPF program.");
	put_entry(out, "DEBUGINFOD_URLS", "The servers for --debuginfod.");
	put_entry(out, "NO_COLOR", "If set, use no colour unless --color asks for it.");
}

void man_write(FILE *out, const struct command *const *commands)
{
	const struct command *const *command;

	fprintf(out, "%s.SH SYNOPSIS\n", heading);
	put_line(out, ".br\n.B", commands[0]->usage);
	for (command = commands + 1; *command; command++)
		put_line(out, ".br\n.B", (*command)->usage);
	put_line(out, ".SH DESCRIPTION", commands[0]->summary);
	fputs(".SH COMMANDS\n", out);
	for (command = commands + 1; *command; command++)
		put_entry(out, (*command)->name, (*command)->summary);
	put_options(out, commands);
	fputs(".SH EXAMPLES\n", out);
	for (command = commands; *command; command++)
		for (const struct example *example = (*command)->examples; example->line; example++)
			put_entry(out, example->line, example->purpose);
	put_environment(out);
	fputs(ending, out);
}
