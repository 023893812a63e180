/* Writes words as a user would type them. */
#pragma once

#include <glib.h>

/* Returns the word, in quotes only if a shell needs them. The caller frees it. */
static inline char *shell_word(const char *word)
{
	return g_regex_match_simple("^[\\w@%+=:,./-]+\\z", word, G_REGEX_RAW, 0)
		       ? g_strdup(word)
		       : g_shell_quote(word);
}
