/* Callgrind's format, for KCachegrind and callgrind_annotate. */
#include <inttypes.h>

#include "base/each.h"
#include "output/escape.h"
#include "output/export/call_graph.h"
#include "output/format.h"
#include "output/losses.h"

#define UNKNOWN "???"

enum name_kind {
	NAME_MODULE,
	NAME_FILE,
	NAME_FUNCTION,
	NAME_KIND_COUNT
};

struct writer {
	FILE *out;
	GHashTable *numbers[NAME_KIND_COUNT]; /* of the names that have been written */
};

/*
 * Each name is given a number and written once. As it always follows its number, a name that looks
 * like "(3)" cannot be misread. `identity` tells equal names apart.
 */
static void put_name(struct writer *writer, const char *key, enum name_kind kind,
		     const void *identity, const char *name)
{
	GHashTable *numbers = writer->numbers[kind];
	guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, identity));

	if (number) {
		fprintf(writer->out, "%s=(%u)\n", key, number);
		return;
	}

	g_autofree char *safe = g_strstrip(escape_text(name ? name : ""));

	number = g_hash_table_size(numbers) + 1;
	g_hash_table_insert(numbers, (void *)identity, GUINT_TO_POINTER(number));
	fprintf(writer->out, "%s=(%u) %s\n", key, number, *safe ? safe : UNKNOWN);
}

static void put_function(struct writer *writer, const struct call_node *node, bool called)
{
	const char *prefix = node->entry ? "lock:" : node->is_reason ? "reason:" : "";
	g_autofree char *name = g_strconcat(prefix, node->name, NULL);

	put_name(writer, called ? "cob" : "ob", NAME_MODULE, node->module, node->module);
	put_name(writer, called ? "cfi" : "fl", NAME_FILE, node->file, node->file);
	put_name(writer, called ? "cfn" : "fn", NAME_FUNCTION, node, name);
}

static void put_node(struct writer *writer, const struct call_node *node)
{
	fputc('\n', writer->out);
	put_function(writer, node, false);
	FOR_EACH_POINTER (const struct call_edge, edge, node->edges) {
		if (edge->callee) {
			put_function(writer, edge->callee, true);
			/* Readers take the cost of no calls for the caller's own. */
			fprintf(writer->out, "calls=%" PRIu64 " 0\n", MAX(edge->cost.count, 1));
		}
		fprintf(writer->out, "%u %" PRIu64 " %" PRIu64 "\n", edge->line, edge->cost.time_ns,
			edge->cost.count);
	}
}

static void put_header_line(FILE *out, const char *key, const char *text)
{
	g_autofree char *safe = text ? escape_text(text) : NULL;

	if (safe)
		fprintf(out, "%s: %s\n", key, safe);
}

void callgrind_write(FILE *out, const struct report *report, const struct output_options *options)
{
	g_autoptr(call_graph_t) graph = call_graph_create(
		report,
		(struct call_graph_options){ options->holders, options->verbose, .exact = true });
	g_autofree char *title = samples_title(report, options->holders);
	g_autofree char *losses = losses_describe(report->profile);
	struct writer writer = { .out = out };

	fputs("# callgrind format\nversion: 1\ncreator: lockprof\n", out);
	put_header_line(out, "cmd", report->profile->target);
	put_header_line(out, "desc: Profile", title);
	put_header_line(out, "desc: Warning", losses);
	fprintf(out, "positions: line\nevents: Nanoseconds Count\n");
	fprintf(out, "summary: %" PRIu64 " %" PRIu64 "\n", graph->total.time_ns,
		graph->total.count);
	for (int kind = 0; kind < NAME_KIND_COUNT; kind++)
		writer.numbers[kind] = g_hash_table_new(NULL, NULL);
	for (guint i = 0; i < graph->nodes->len; i++)
		put_node(&writer, graph->nodes->pdata[i]);
	for (int kind = 0; kind < NAME_KIND_COUNT; kind++)
		g_hash_table_unref(writer.numbers[kind]);
}
