/* Makes untrusted bytes harmless. All results are valid UTF-8 with no control characters. */
#pragma once

#include <glib.h>

/* For a terminal: what is not printable becomes \x1b or \u202e. To be freed. */
char *escape_text(const char *text);
/* One frame of a folded stack: `;` becomes `:`, and what is not printable `?`. */
void escape_append_folded(GString *out, const char *text);
/* A CSV field in quotes, escaped as for a terminal, with a ' before what could be a formula. */
void escape_append_csv(GString *out, const char *text);
/* A JSON string with its quotes, in which bad UTF-8 becomes U+FFFD. NULL gives null. */
void escape_append_json(GString *out, const char *text);
/* The text of an XML or HTML element, escaped as for a terminal. */
void escape_append_markup(GString *out, const char *text);
/* A JSON string for a script element: escaped as for a terminal, and without <, > and &. */
void escape_append_script(GString *out, const char *text);
