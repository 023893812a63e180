/*
 * The one table of options. The parser, the help, the man page and the completions are all made
 * from it.
 */
#pragma once

#include "cli/settings.h"

/* The sections of the help. A command takes whole groups, but for the options that it names. */
enum option_group {
	GROUP_TARGET,
	GROUP_TIME,
	GROUP_MODE,
	GROUP_FILTER,
	GROUP_VIEW,
	GROUP_FORMAT,
	GROUP_COST,
	GROUP_GATE,
	GROUP_WATCH,
	GROUP_GENERAL,
	GROUP_COUNT,
};

extern const char *const option_group_titles[GROUP_COUNT];

struct option_spec {
	enum option_group group;
	char letter; /* or 0 */
	const char *name;
	const char *value; /* its name in help; NULL if the option takes none */
	const char *help;
	/* Checks the value and stores it. Its error says what a good value looks like. */
	bool (*apply)(struct settings *settings, const struct option_spec *option,
		      const char *value, GError **error);
	size_t offset;	      /* in the settings, for an `apply` that many options share */
	uint32_t least, most; /* of a number */
	const char *wanted;   /* what to ask for in place of an empty text; NULL allows one */
	const char *choices;  /* separated by `|`; or NULL */
	bool locks_only;      /* it means nothing in the other modes */
	bool tracing; /* it works only while tracing, though its group works on recordings */
	bool own;     /* only for the commands that name it in `adds` */
};

static inline bool option_needs_tracing(const struct option_spec *option)
{
	return option->tracing || option->group == GROUP_MODE || option->group == GROUP_COST ||
	       (option->group == GROUP_TIME && !option->own);
}

/* Returns its help followed by its choices. The caller frees it. */
char *option_describe(const struct option_spec *option);

extern const struct option_spec option_specs[];
extern const size_t option_count;
