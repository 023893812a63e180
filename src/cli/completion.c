/*
 * Writes a shell's completion script from the tables of commands and options. A value is completed
 * from its option's choices, or else by the name that it has in the help.
 */
#include "cli/completion.h"

#include <string.h>

#include "cli/options.h"

/* By the name that a value has in the help. */
static const struct completer {
	const char *value;
	const char *bash; /* arguments of compgen */
	const char *zsh;  /* an action of _arguments */
} completers[] = {
	{ "FILE", "-f", "_files" },
	{ "FOLDER", "-d", "_files -/" },
	{ "USER", "-u", "_users" },
	{ "PID[,PID]", "-W \"$(cd /proc && echo [0-9]*)\"", "_sequence _pids" },
	{ NULL, "-W ''", " " },
};

static const struct completer *completer_of(const char *value)
{
	const struct completer *completer = completers;

	while (completer->value && strcmp(completer->value, value))
		completer++;
	return completer;
}

static void put_choices(FILE *out, const char *before, const char *choices, const char *after)
{
	g_autofree char *words = g_strdelimit(g_strdup(choices), "|", ' ');

	fprintf(out, "%s%s%s", before, words, after);
}

/* Bash splits --name=value into three words. */
static const char bash_heading[] =
	"# Made by `lockprof generate bash`.\n"
	"_lockprof_offer() {\n"
	"\tmapfile -t -O \"${#COMPREPLY[@]}\" COMPREPLY < <(compgen \"$@\" -- \"$word\")\n"
	"\t[[ $1 != -[fdc] ]] || compopt -o filenames\n"
	"}\n\n"
	"_lockprof() {\n"
	"\tlocal word=$2 previous=$3 options i\n"
	"\tCOMPREPLY=()\n"
	"\tfor ((i = 1; i < COMP_CWORD; i++)); do\n"
	"\t\t[[ ${COMP_WORDS[i]} == -- ]] || continue\n"
	"\t\tif ((i + 1 == COMP_CWORD)); then _lockprof_offer -c; else _lockprof_offer -f; fi\n"
	"\t\treturn\n"
	"\tdone\n"
	"\t[[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
	"\tcase $previous in\n";

static void put_bash_value(FILE *out, const struct option_spec *option)
{
	fprintf(out, "\t--%s", option->name);
	if (option->letter)
		fprintf(out, " | -%c", option->letter);
	fputs(") _lockprof_offer ", out);
	if (option->choices)
		put_choices(out, "-W '", option->choices, "'");
	else
		fputs(completer_of(option->value)->bash, out);
	fputs("; return ;;\n", out);
}

static void put_bash_command(FILE *out, const struct command *command)
{
	fprintf(out, "\t%s)\n\t\toptions='", command->name ?: "*");
	for (size_t i = 0; i < option_count; i++)
		if (command_takes(command, &option_specs[i]))
			fprintf(out, " --%s", option_specs[i].name);
	fputs("'\n", out);
	if (command->choices)
		put_choices(out, "\t\t[[ $word == -* ]] || _lockprof_offer -W '", command->choices,
			    "'\n");
	else if (command->most_operands)
		fputs("\t\t[[ $word == -* ]] || _lockprof_offer -f\n", out);
	fputs("\t\t;;\n", out);
}

void completion_write_bash(FILE *out, const struct command *const *commands)
{
	fputs(bash_heading, out);
	for (size_t i = 0; i < option_count; i++)
		if (option_specs[i].value)
			put_bash_value(out, &option_specs[i]);
	fputs("\tesac\n\tif ((COMP_CWORD == 1)) && [[ $word != -* ]]; then\n"
	      "\t\t_lockprof_offer -W '",
	      out);
	for (size_t i = 1; commands[i]; i++)
		fprintf(out, " %s", commands[i]->name);
	fputs("'\n\t\treturn\n\tfi\n\tcase ${COMP_WORDS[1]} in\n", out);
	for (size_t i = 1; commands[i]; i++)
		put_bash_command(out, commands[i]);
	put_bash_command(out, commands[0]);
	fputs("\tesac\n\t((${#COMPREPLY[@]})) || _lockprof_offer -W \"$options\"\n}\n\n"
	      "complete -F _lockprof lockprof\n",
	      out);
}

static const char zsh_heading[] = "#compdef lockprof\n"
				  "# Made by `lockprof generate zsh`.\n"
				  "local -i dashes=${words[(i)--]}\n"
				  "if ((dashes < CURRENT)); then\n"
				  "\tshift dashes words\n"
				  "\t((CURRENT -= dashes))\n"
				  "\t_normal\n"
				  "\treturn\n"
				  "fi\n"
				  "if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then\n"
				  "\tlocal -a names=(\n";

/* Within single quotes, and within a specification of _arguments. */
static void put_zsh_text(FILE *out, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (text[i] == '\'')
			fputs("'\\''", out);
		else
			fprintf(out, "%s%c", strchr("[]:\\$`\"", text[i]) ? "\\" : "", text[i]);
	}
}

static void put_zsh_option(FILE *out, const struct option_spec *option)
{
	const char *name = option->name;

	if (option->letter)
		fprintf(out, " \\\n\t\t'*'{-%c%s,--%s%s}'[", option->letter,
			option->value ? "+" : "", name, option->value ? "=" : "");
	else
		fprintf(out, " \\\n\t\t'*--%s%s[", name, option->value ? "=" : "");
	put_zsh_text(out, option->help, strlen(option->help));
	fputc(']', out);
	if (option->value) {
		fputc(':', out);
		put_zsh_text(out, option->value, strlen(option->value));
		if (option->choices)
			put_choices(out, ":(", option->choices, ")");
		else
			fprintf(out, ":%s", completer_of(option->value)->zsh);
	}
	fputc('\'', out);
}

static void put_zsh_command(FILE *out, const struct command *command)
{
	if (command->name)
		fprintf(out, "%s)\n\tshift words\n\t((CURRENT--))\n", command->name);
	else
		fputs("*)\n", out);
	fputs("\t_arguments -s", out);
	for (size_t i = 0; i < option_count; i++)
		if (command_takes(command, &option_specs[i]))
			put_zsh_option(out, &option_specs[i]);
	if (command->choices)
		put_choices(out, " \\\n\t\t'1:what:(", command->choices, ")'");
	else if (command->most_operands)
		fputs(" \\\n\t\t'*:file:_files'", out);
	fputs("\n\t;;\n", out);
}

void completion_write_zsh(FILE *out, const struct command *const *commands)
{
	fputs(zsh_heading, out);
	for (size_t i = 1; commands[i]; i++) {
		fprintf(out, "\t\t'%s:", commands[i]->name);
		put_zsh_text(out, commands[i]->summary, strcspn(commands[i]->summary, "."));
		fputs("'\n", out);
	}
	fputs("\t)\n\t_describe command names\n\treturn\nfi\ncase $words[2] in\n", out);
	for (size_t i = 1; commands[i]; i++)
		put_zsh_command(out, commands[i]);
	put_zsh_command(out, commands[0]);
	fputs("esac\n", out);
}
