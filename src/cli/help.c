/* Lays out a command's usage and examples, and then the options that it takes, group by group. */
#include "cli/help.h"

#include <string.h>

#include "cli/options.h"
#include "output/text/page.h"

#define WIDTH 80
/* A space beyond the longest option with its value. */
#define HELP_COLUMN 28
#define COMMAND_COLUMN 14
#define PURPOSE_COLUMN 45

static void put_title(struct page *page, const char *title)
{
	page_end_line(page);
	page_put(page, STYLE_STRONG, "%s:", title);
	page_end_line(page);
}

static void put_option(struct page *page, const struct option_spec *option)
{
	g_autofree char *help = option_describe(option);

	if (option->letter)
		page_put(page, STYLE_PLAIN, "  -%c,", option->letter);
	page_tab(page, 6);
	page_put(page, STYLE_PLAIN, "--%s %s", option->name, option->value ? option->value : "");
	page_wrap(page, STYLE_PLAIN, HELP_COLUMN, "%s", help);
	page_end_line(page);
}

static void put_group(struct page *page, const struct command *command, enum option_group group)
{
	bool titled = false;

	for (size_t i = 0; i < option_count; i++) {
		if (option_specs[i].group != group || !command_takes(command, &option_specs[i]))
			continue;
		if (!titled)
			put_title(page, option_group_titles[group]);
		titled = true;
		put_option(page, &option_specs[i]);
	}
}

/* Each with the first sentence of its summary. */
static void put_commands(struct page *page, const struct command *const *commands)
{
	put_title(page, "Commands, each with its own --help");
	for (; *commands; commands++) {
		const char *summary = (*commands)->summary;

		if (!(*commands)->name)
			continue;
		page_put(page, STYLE_PLAIN, "  %s", (*commands)->name);
		page_wrap(page, STYLE_PLAIN, COMMAND_COLUMN, "%.*s", (int)strcspn(summary, "."),
			  summary);
		page_end_line(page);
	}
}

void help_write(FILE *out, const struct command *command, const struct command *const *commands)
{
	struct output_options options = { .width = WIDTH };
	struct page page = page_start(out, &options);

	fprintf(out, "Usage: %s\n\n", command->usage);
	page_wrap(&page, STYLE_PLAIN, 0, "%s", command->summary);
	page_end_line(&page);
	put_title(&page, "Examples");
	for (const struct example *example = command->examples; example->line; example++) {
		page_put(&page, STYLE_PLAIN, "  %s", example->line);
		page_wrap(&page, STYLE_PLAIN, PURPOSE_COLUMN, "%s", example->purpose);
		page_end_line(&page);
	}
	if (!command->name)
		put_commands(&page, commands);
	for (unsigned group = 0; group < GROUP_COUNT; group++)
		put_group(&page, command, group);
	page_end_line(&page);
	page_wrap(&page, STYLE_PLAIN, 0,
		  "Exit status: 0 done, 1 could not trace or write, 2 wrong usage, 3 a gate "
		  "tripped; or that of a COMMAND that failed.");
	page_end_line(&page);
}
