/*
 * The writer keeps only its depth, and whether a comma is due. Text is flushed as objects end. A
 * frame is in many stacks, so its JSON is made once and kept.
 */
#include "output/json/json_writer.h"

#include <inttypes.h>

#include "output/escape.h"

#define FLUSH_BYTES 65536
/* With JSON_LINES, members down to this depth each start a line. */
#define LINE_DEPTH 2

static void new_line(struct json_writer *writer)
{
	g_string_append_printf(writer->text, "\n%*s", 2 * writer->depth, "");
}

GString *json_key(struct json_writer *writer, const char *key)
{
	const char *space = writer->layout == JSON_IN_SCRIPT ? "" : " ";

	if (writer->has_members)
		g_string_append_c(writer->text, ',');
	if (writer->depth && writer->depth <= LINE_DEPTH && writer->layout == JSON_LINES)
		new_line(writer);
	else if (writer->has_members)
		g_string_append(writer->text, space);
	writer->has_members = true;
	if (key) {
		g_string_append_c(writer->text, '"');
		g_string_append(writer->text, key);
		g_string_append(writer->text, "\":");
		g_string_append(writer->text, space);
	}
	return writer->text;
}

void json_literal(struct json_writer *writer, const char *key, const char *literal)
{
	g_string_append(json_key(writer, key), literal);
}

void json_begin(struct json_writer *writer, const char *key, const char *bracket)
{
	json_literal(writer, key, bracket);
	writer->depth++;
	writer->has_members = false;
}

void json_end(struct json_writer *writer, const char *bracket)
{
	if (writer->depth-- <= LINE_DEPTH && writer->has_members && writer->layout == JSON_LINES)
		new_line(writer);
	g_string_append(writer->text, bracket);
	writer->has_members = true;
	if (writer->out && (writer->text->len > FLUSH_BYTES || !writer->depth)) {
		fwrite(writer->text->str, 1, writer->text->len, writer->out);
		g_string_truncate(writer->text, 0);
	}
}

void json_record(struct json_writer *writer, const char *key, const void *item, json_members put)
{
	if (!item) {
		json_literal(writer, key, "null");
		return;
	}
	json_begin(writer, key, "{");
	put(writer, item);
	json_end(writer, "}");
}

void json_list(struct json_writer *writer, const char *key, const GPtrArray *items,
	       json_members put)
{
	json_begin(writer, key, "[");
	for (guint i = 0; i < items->len; i++)
		json_record(writer, NULL, items->pdata[i], put);
	json_end(writer, "]");
}

void json_rows(struct json_writer *writer, const char *key, const GArray *rows, guint most,
	       json_members put)
{
	size_t size_bytes = g_array_get_element_size((GArray *)rows);

	json_begin(writer, key, "[");
	for (guint i = 0; i < MIN(rows->len, most); i++)
		json_record(writer, NULL, rows->data + i * size_bytes, put);
	json_end(writer, "]");
}

void json_string(struct json_writer *writer, const char *key, const char *value)
{
	if (writer->layout == JSON_IN_SCRIPT)
		escape_append_script(json_key(writer, key), value);
	else
		escape_append_json(json_key(writer, key), value);
}

void json_bool(struct json_writer *writer, const char *key, bool value)
{
	json_literal(writer, key, value ? "true" : "false");
}

void json_known(struct json_writer *writer, const char *key, uint64_t value, bool known)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%" PRIu64, value);
	json_literal(writer, key, known ? digits : "null");
}

void json_number(struct json_writer *writer, const char *key, uint64_t value)
{
	json_known(writer, key, value, true);
}

void json_nonzero(struct json_writer *writer, const char *key, uint64_t value)
{
	json_known(writer, key, value, value);
}

void json_address(struct json_writer *writer, const char *key, uint64_t address)
{
	char text[24];

	snprintf(text, sizeof(text), "\"0x%" PRIx64 "\"", address);
	json_literal(writer, key, address ? text : "null");
}

static char *frame_text(const struct frame *frame)
{
	struct json_writer writer = { .text = g_string_new(NULL), .layout = JSON_ONE_LINE };

	json_begin(&writer, NULL, "{");
	json_string(&writer, "function", frame->function);
	json_string(&writer, "module", frame->module);
	json_address(&writer, "offset", frame->offset);
	json_string(&writer, "file", frame->file);
	json_nonzero(&writer, "line", frame->line);
	json_bool(&writer, "kernel", frame->kind == FRAME_KERNEL);
	json_bool(&writer, "inlined", frame->inlined);
	json_bool(&writer, "plumbing", frame->plumbing);
	json_end(&writer, "}");
	return g_string_free(writer.text, false);
}

void json_named_stack(struct json_writer *writer, const char *key, const struct stack *stack)
{
	json_begin(writer, key, "[");
	for (uint32_t i = 0; i < stack->depth; i++) {
		char *text = g_hash_table_lookup(writer->frames, stack->frames[i]);

		if (!text) {
			text = frame_text(stack->frames[i]);
			g_hash_table_insert(writer->frames, (void *)stack->frames[i], text);
		}
		json_literal(writer, NULL, text);
	}
	json_end(writer, "]");
}

void json_stack(struct json_writer *writer, const struct stack *stack)
{
	json_named_stack(writer, "stack", stack);
}

void json_thread(struct json_writer *writer, const struct thread *thread)
{
	json_nonzero(writer, "pid", thread->pid);
	json_nonzero(writer, "tid", thread->tid);
	json_string(writer, "comm", thread->comm);
}

void json_service(struct json_writer *writer, const struct service *service)
{
	json_string(writer, "unit", *service->unit ? service->unit : NULL);
	json_string(writer, "container", *service->container ? service->container : NULL);
	json_string(writer, "pod", *service->pod ? service->pod : NULL);
}
