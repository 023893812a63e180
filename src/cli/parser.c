/*
 * getopt_long() splits the words, and each option is handed to the function in its row. Once all
 * are read, the settings that follow from others are filled in, and the whole is checked. The
 * options are also kept as they were typed, so that a message or a report can suggest a next
 * command.
 */
#include "cli/parser.h"

#include <getopt.h>
#include <string.h>

#include "base/error.h"
#include "base/shell.h"
#include "base/ids.h"
#include "cli/lock_types.h"
#include "cli/message.h"
#include "cli/options.h"
#include "store/database.h"
#include "target/programs.h"
#include "base/each.h"

/* What getopt_long returns for a word that is no option, and for the table's first long option. */
#define OPERAND 1
#define FIRST_LONG 256
#define TOP_NOT_GIVEN UINT32_MAX
#define RECORDING_EXTENSION ".lockprof"

struct parser {
	struct settings *settings;
	const struct command *command;
	GString *target_options;
	GString *record_options; /* those of the words given that lockprof record takes too */
};

static const struct option_spec *find_option(int code)
{
	if (code >= FIRST_LONG)
		return &option_specs[code - FIRST_LONG];
	for (size_t i = 0; code && i < option_count; i++)
		if (option_specs[i].letter == code)
			return &option_specs[i];
	return NULL;
}

static bool refuse_unknown(const char *word, GError **error)
{
	g_autofree char *name = g_strndup(word, strcspn(word, "="));
	const char *bare = name + strspn(name, "-");

	for (size_t i = 0; strlen(bare) > 2 && i < option_count; i++)
		if (g_str_has_prefix(option_specs[i].name, bare) ||
		    g_str_has_prefix(bare, option_specs[i].name))
			return fail_usage(error, "unknown option '%s'; did you mean --%s?", name,
					  option_specs[i].name);
	return fail_usage(error, "unknown option '%s'; lockprof --help lists them", name);
}

static bool refuse_operand(const char *word, const GArray *pids, GError **error)
{
	bool is_number = *word && !word[strspn(word, "0123456789")];

	if (is_number && pids->len)
		return fail_usage(
			error,
			"unexpected '%s'; for several processes type -p %u,%s or -p \"$(pidof NAME)\", "
			"and for a duration -d %s",
			word, g_array_index(pids, uint32_t, 0), word, word);
	if (is_number)
		return fail_usage(error,
				  "unexpected '%s'; a process is -p %s, and a duration -d %s", word,
				  word, word);
	return fail_usage(error, "unexpected '%s'; to run and trace a program, put -- before it",
			  word);
}

static bool add_operand(const struct parser *parser, const char *word, GError **error)
{
	const struct command *command = parser->command;

	if (parser->settings->operands->len < command->most_operands) {
		g_ptr_array_add(parser->settings->operands, (void *)word);
		return true;
	}
	if (command->offline)
		return fail_usage(error, "unexpected '%s'; the usage is: %s", word, command->usage);
	return refuse_operand(word, parser->settings->trace.pids, error);
}

static void append_word(GString *line, const char *word)
{
	g_autofree char *quoted = shell_word(word);

	g_string_append_printf(line, "%s%s", line->len ? " " : "", quoted);
}

/* Takes the words after `--`, which are a COMMAND or else more operands. */
static bool take_rest(const struct parser *parser, char **words, GError **error)
{
	if (!parser->command->offline) {
		parser->settings->trace.command = words;
		append_word(parser->target_options, "--");
		append_word(parser->record_options, "--");
		for (; *words; words++) {
			append_word(parser->target_options, *words);
			append_word(parser->record_options, *words);
		}
		return true;
	}
	for (; *words; words++)
		if (!add_operand(parser, *words, error))
			return false;
	return true;
}

static bool refuse_option(const struct command *command, const struct option_spec *option,
			  const char *spelling, GError **error)
{
	if (command->offline && option_needs_tracing(option))
		return fail_usage(error,
				  "%s only works while tracing; give it to lockprof record instead",
				  spelling);
	if (!command->name)
		return fail_usage(error,
				  "%s belongs to another command; lockprof --help lists them",
				  spelling);
	return fail_usage(error, "%s does not work with lockprof %s; leave it out", spelling,
			  command->name);
}

/* An abbreviation that works today would break when an option is added. */
static bool is_spelled_out(const char *word, const struct option_spec *option)
{
	size_t length = strcspn(word + 2, "=");

	return length == strlen(option->name) && !strncmp(word + 2, option->name, length);
}

static bool record_takes(const struct option_spec *option)
{
	for (size_t i = 0; all_commands[i]; i++)
		if (!g_strcmp0(all_commands[i]->name, "record"))
			return command_takes(all_commands[i], option);
	return false;
}

static void append_option(GString *line, const struct option_spec *option, const char *spelling)
{
	append_word(line, spelling);
	if (option->value)
		append_word(line, optarg);
}

/* Keeps what it takes to trace the same again, and notes whether locks have been asked about. */
static void note_option(struct parser *parser, const struct option_spec *option,
			const char *spelling)
{
	bool asks_of_locks = option->group == GROUP_FILTER ||
			     (option->group == GROUP_VIEW && option->letter != 'q' &&
			      strcmp(option->name, "color"));

	parser->settings->output.wants_locks |= asks_of_locks;
	if (option->group == GROUP_TARGET || option->letter == 'd' || option->letter == 'D')
		append_option(parser->target_options, option, spelling);
	if (record_takes(option))
		append_option(parser->record_options, option, spelling);
}

static bool apply(struct parser *parser, const struct option_spec *option, const char *spelling,
		  GError **error)
{
	if (!command_takes(parser->command, option))
		return refuse_option(parser->command, option, spelling, error);
	note_option(parser, option, spelling);
	if (option->locks_only)
		parser->settings->locks_only = option->name;
	if (option->apply(parser->settings, option, optarg, error))
		return true;
	if (option->value)
		g_prefix_error(error, "bad %s '%s': ", spelling, optarg);
	else
		g_prefix_error(error, "%s: ", spelling);
	return false;
}

/* `code` is from getopt_long, `word` is what it was reading, and `last` what it last took. */
static bool take(struct parser *parser, int code, const char *word, const char *last,
		 GError **error)
{
	if (code == OPERAND)
		return add_operand(parser, word, error);

	const struct option_spec *option = find_option(code == '?' || code == ':' ? optopt : code);
	bool is_long = g_str_has_prefix(word, "--");

	if (!option || (is_long && !is_spelled_out(word, option)))
		return refuse_unknown(word, error);

	g_autofree char *spelling = is_long ? g_strconcat("--", option->name, NULL)
					    : g_strdup_printf("-%c", option->letter);

	if (code == '?')
		return fail_usage(error, "%s takes no value; give it alone", spelling);
	/* In `-o --json`, the file's name was forgotten. */
	if (code == ':' || (option->value && optarg == last && optarg[0] == '-' &&
			    (optarg[1] == '-' || g_ascii_isalpha(optarg[1]))))
		return fail_usage(error, "%s needs a value, as in %s %s", spelling, spelling,
				  option->value);
	return apply(parser, option, spelling, error);
}

static bool read_options(struct parser *parser, int argc, char **argv, GError **error)
{
	g_autofree struct option *longs = g_new0(struct option, option_count + 1);
	g_autoptr(GString) letters = g_string_new("-:"); /* keep the order; print no messages */

	for (size_t i = 0; i < option_count; i++) {
		const struct option_spec *option = &option_specs[i];

		longs[i] = (struct option){ option->name, option->value != NULL, NULL,
					    FIRST_LONG + i };
		if (option->letter)
			g_string_append_printf(letters, "%c%s", option->letter,
					       option->value ? ":" : "");
	}
	for (optind = 0;;) {
		const char *word = argv[MAX(optind, 1)];
		int code = getopt_long(argc, argv, letters->str, longs, NULL);

		if (code == -1)
			return !word || take_rest(parser, argv + optind, error);
		if (!take(parser, code, word, argv[optind - 1], error))
			return false;
	}
}

/*
 * On a recording, the targets become a filter, which drops what a live trace would have left out.
 */
static void filter_by_targets(struct settings *settings)
{
	const struct trace_options *trace = &settings->trace;

	settings->view.filter.threads = (struct thread_filter){
		trace->pids,	trace->tids, trace->cgroup,   trace->comm,
		trace->has_uid, trace->uid,  trace->programs,
	};
}

/* What to do instead of writing a report to a recording's name. The caller frees it. */
static char *advise_on_output(const struct parser *parser, bool exists)
{
	const struct command *command = parser->command;
	const char *path = parser->settings->output_path;
	const char *extension = !g_strcmp0(command->name, "flamegraph")
					? ".svg"
					: parser->settings->format->extension;
	size_t stem_length =
		strlen(path) -
		(g_str_has_suffix(path, RECORDING_EXTENSION) ? strlen(RECORDING_EXTENSION) : 0);
	g_autofree char *report_path = g_strdup_printf("%.*s%s", (int)stem_length, path, extension);
	g_autoptr(GString) option = g_string_new("-o");

	append_word(option, report_path);
	if (!command->name)
		return g_strdup_printf(
			"for a report use %s, and to record%s type: lockprof record %s",
			option->str, exists ? " over it" : "", parser->record_options->str);
	return g_strdup_printf("use %s%s", option->str,
			       !strcmp(command->name, "watch") ? ", and --dir FOLDER to record"
							       : "");
}

/* A report under a recording's name is a slip, and one over a recording would destroy it. */
static bool check_output(const struct parser *parser, GError **error)
{
	const char *path = parser->settings->output_path;

	if (!path || !strcmp(path, "-") || !g_strcmp0(parser->command->name, "record"))
		return true;

	bool exists = database_is_recording(path);

	if (!exists && !g_str_has_suffix(path, RECORDING_EXTENSION))
		return true;

	g_autofree char *advice = advise_on_output(parser, exists);

	return fail_usage(error, "'%s' is %s, and this command writes a report; %s", path,
			  exists ? "a recording" : "named like a recording", advice);
}

static bool find_programs(const struct trace_options *trace, GError **error)
{
	FOR_EACH_POINTER (const char, name, trace->programs)
		if (!programs_find(name, trace->no_children, trace->pids, error))
			return false;
	return trace->pids->len <= TRACE_LIMIT_IDS ||
	       fail_usage(error, "-p names over %d processes; use -G or --comm", TRACE_LIMIT_IDS);
}

static bool check(const struct settings *settings, const struct command *command, GError **error)
{
	if ((!command->offline && !find_programs(&settings->trace, error)) ||
	    !settings_check_trace(settings, error))
		return false;
	if (settings->operands->len < command->least_operands)
		return fail_usage(error, "%s is missing; the usage is: %s",
				  command->choices ? "a word" : "a file's name", command->usage);
	/* A recording has its own mode, and may hold types that this version does not know. */
	if (command->offline)
		return settings_check_view(settings, error);
	if (trace_probing_option(&settings->trace) && !settings->trace.command &&
	    !settings->trace.pids->len && !settings->trace.tids->len)
		return fail_usage(
			error, "%s places probes in a program; name one with -p PID, or after --",
			trace_probing_option(&settings->trace));
	return settings_check_mode(settings, settings->trace.mode, error) &&
	       settings_check_view(settings, error) &&
	       filter_check_types(&settings->view.filter, NULL, 0, error);
}

/* Fills in what follows from the options, once all of them have been read. */
static void derive_settings(struct settings *settings, const struct command *command,
			    const GString *target_options)
{
	if (!settings->format && !command->own_output && !settings->quiet &&
	    format_is_foreign(settings->output_path))
		message_warning(
			"lockprof cannot write what -o's extension stands for, and writes text; for a "
			"picture, use .svg or .html");
	if (!settings->format)
		settings->format =
			format_by_path(command->own_output ? NULL : settings->output_path);
	if (settings->format->of_long_waits) {
		settings->trace.long_waits = LONG_WAITS_KEPT;
		settings->locks_only = settings->format->name;
	}
	if (!command->offline)
		settings->output.target_options = settings->target_options =
			g_strdup(target_options->len ? target_options->str : "-a");
	if (!settings->view.worst && settings->view.by <= BY_LOCK)
		settings->view.worst = settings->format->default_worst;
	if (settings->view.worst && mode_shows_locks(settings->trace.mode))
		settings->trace.long_waits =
			MAX(MAX(settings->trace.long_waits, settings->view.worst),
			    TRACE_DEFAULT_LONG_WAITS);
	if (settings->format->has_trend && !command->offline && !settings->trace.interval_ns)
		settings->trace.interval_ns = trend_interval_ns(settings->trace.duration_ns);
	if (command->offline)
		filter_by_targets(settings);
	/* A lock that is left out may still be the guard of others. */
	if (settings->trace.holds && !settings->trace.lock_order &&
	    settings->view.filter.items[FILTER_LOCK]) {
		settings->trace.may_show_lock = filter_may_pass_lock;
		settings->trace.filter = &settings->view.filter;
	}
	settings->output.hide_noise = settings->view.top == TOP_NOT_GIVEN;
	if (settings->view.top == TOP_NOT_GIVEN)
		settings->view.top = settings->format->default_top;
}

bool parser_read(struct settings *settings, const struct command *command, int argc, char **argv,
		 GError **error)
{
	g_autoptr(GString) target_options = g_string_new(NULL);
	g_autoptr(GString) record_options = g_string_new(NULL);
	struct parser parser = { settings, command, target_options, record_options };

	*settings = (struct settings){
		.trace.pids = ids_create(),
		.trace.programs = g_ptr_array_new_with_free_func(g_free),
		.trace.tids = ids_create(),
		.trace.cpus = ids_create(),
		.trace.max_stack = TRACE_DEFAULT_MAX_STACK,
		.trace.max_entries = TRACE_DEFAULT_MAX_ENTRIES,
		.operands = g_ptr_array_new(),
		.view.top = TOP_NOT_GIVEN,
		.view.as_lock = g_ptr_array_new(),
	};
	if (!read_options(&parser, argc, argv, error))
		return false;
	derive_settings(settings, command, target_options);
	return settings->help || settings->version ||
	       (check(settings, command, error) && check_output(&parser, error));
}
