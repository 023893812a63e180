/*
 * Streams JSON, one lock or stack to a line: a tree of objects would take
 * hundreds of times the profile's memory, which holds each frame only once.
 */
#pragma once

#include "output/format.h"

struct json_writer {
	FILE *out;
	const struct report *report;
	GString *text;	    /* not yet written */
	GHashTable *frames; /* each one's text */
	int depth;
	bool empty; /* the open list or object has no member yet */
	bool one_line;
};

/* In all of these, the key is NULL for a member of a list. What is not known is null. */
void json_literal(struct json_writer *writer, const char *key, const char *literal);
void json_begin(struct json_writer *writer, const char *key, const char *bracket);
void json_end(struct json_writer *writer, const char *bracket);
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
