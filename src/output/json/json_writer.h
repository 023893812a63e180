/*
 * Streams JSON for the JSON and HTML reports. A tree of objects would take hundreds of times the
 * memory of the profile, which holds each frame only once. Keys are trusted; values are escaped.
 */
#pragma once

#include "output/format.h"

enum json_layout {
	JSON_LINES,	/* members of the root, and of its lists, each start a line */
	JSON_ONE_LINE,	/* for one report in a series */
	JSON_IN_SCRIPT, /* no spaces, and strings that are safe inside an HTML script element */
};

struct json_writer {
	FILE *out; /* NULL: all of the output stays in `text` */
	const struct report *report;
	const struct output_options *options;
	enum json_layout layout;
	GString *text;	    /* what is not yet written */
	GHashTable *frames; /* the text of each frame so far; only stacks need it */
	int depth;
	bool has_members; /* whether the open list or object has any yet */
};

/* Writes the members of one object, whose braces are written for it. */
typedef void (*json_members)(struct json_writer *writer, const void *item);

/* In all that follow, the key is NULL for a member of a list. What is not known is null. */

/* Writes only the key, and returns the text to which the caller must append one value. */
GString *json_key(struct json_writer *writer, const char *key);
void json_literal(struct json_writer *writer, const char *key, const char *literal);
void json_begin(struct json_writer *writer, const char *key, const char *bracket);
void json_end(struct json_writer *writer, const char *bracket);
/* An object, or null if `item` is NULL. */
void json_record(struct json_writer *writer, const char *key, const void *item, json_members put);
/* A list with an object for each item. */
void json_list(struct json_writer *writer, const char *key, const GPtrArray *items,
	       json_members put);
/* The same for an array of structures, of which at most `most` are written. */
void json_rows(struct json_writer *writer, const char *key, const GArray *rows, guint most,
	       json_members put);
void json_string(struct json_writer *writer, const char *key, const char *value);
void json_bool(struct json_writer *writer, const char *key, bool value);
void json_known(struct json_writer *writer, const char *key, uint64_t value, bool known);
void json_number(struct json_writer *writer, const char *key, uint64_t value);
void json_nonzero(struct json_writer *writer, const char *key, uint64_t value);
void json_address(struct json_writer *writer, const char *key, uint64_t address);
void json_stack(struct json_writer *writer, const struct stack *stack);
void json_named_stack(struct json_writer *writer, const char *key, const struct stack *stack);
/* Its pid, tid and comm. */
void json_thread(struct json_writer *writer, const struct thread *thread);
/* Writes the members "unit", "container" and "pod". */
void json_service(struct json_writer *writer, const struct service *service);
