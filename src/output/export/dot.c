/* A call graph for Graphviz, drawn as gprof2dot does: the larger the share, the warmer. */
#include <math.h>

#include "analysis/callers.h"
#include "analysis/quantity.h"
#include "analysis/rank/timed_holds.h"
#include "base/each.h"
#include "output/escape.h"
#include "output/export/call_graph.h"
#include "output/format.h"
#include "output/losses.h"
#include "output/row_sums.h"

/* Unless -n is given, what has less than one part in so many of the total is left out. */
#define NODE_PARTS 200
#define EDGE_PARTS 1000
#define MOST_NODES 80
#define TAKING_CALLERS 2
#define NAME_CHARACTERS 60
#define TITLE_CHARACTERS 200

struct writer {
	FILE *out;
	struct call_graph *graph;
	GHashTable *drawn; /* a set of nodes */
	uint64_t total_ns;
	uint64_t least_node_ns;
	uint64_t least_edge_ns;
};

/* One line of a label. In a label, Graphviz reads backslashes and HTML's entities. */
static void put_line(FILE *out, const char *text, long most_characters)
{
	g_autofree char *safe = text ? escape_text(text) : NULL;

	if (!safe)
		return;

	long length = g_utf8_strlen(safe, -1), end_length = most_characters / 2;
	const char *cut =
		length > most_characters ? g_utf8_offset_to_pointer(safe, end_length) : NULL;

	for (const char *at = safe; *at; at++) {
		if (at == cut) {
			fputs("...", out);
			at = g_utf8_offset_to_pointer(safe, length - end_length);
		}
		if (*at == '"' || *at == '\\')
			fputc('\\', out);
		fputc(*at, out);
		if (*at == '&')
			fputs("amp;", out);
	}
	fputs("\\n", out);
}

static double share_of(const struct writer *writer, uint64_t time_ns)
{
	return writer->total_ns ? MIN((double)time_ns / (double)writer->total_ns, 1) : 0;
}

/* From blue through green to red, dark enough for white text. */
static void put_color(const struct writer *writer, const char *key, uint64_t time_ns)
{
	long hue = lround(620 * (1 - share_of(writer, time_ns)));

	fprintf(writer->out, ", %s=\"0.%03ld 0.85 0.6\"", key, hue);
}

static void put_amount(const struct writer *writer, const char *before, uint64_t time_ns)
{
	fprintf(writer->out, "%s%s (%s)\\n", before, quantity_time(time_ns).text,
		quantity_share(time_ns, writer->total_ns).text);
}

static uint64_t self_ns(const struct call_node *node)
{
	FOR_EACH_POINTER (const struct call_edge, edge, node->edges)
		if (!edge->callee)
			return edge->cost.time_ns;
	return 0;
}

static void put_node(struct writer *writer, const struct call_node *node)
{
	bool is_end = node->entry || node->is_reason;

	if (!g_hash_table_add(writer->drawn, (void *)node))
		return;
	fprintf(writer->out, "\tn%u [label=\"", node->id);
	put_line(writer->out, node->name, NAME_CHARACTERS);
	put_line(writer->out, node->entry ? node->entry->lock->info.type : node->module,
		 NAME_CHARACTERS);
	/* A function may be here only as a holder. */
	if (node->total.time_ns && node->total.time_ns >= writer->least_node_ns)
		put_amount(writer, node->entry && node->entry->estimated ? "~" : "",
			   node->total.time_ns);
	if (!is_end && self_ns(node))
		put_amount(writer, "self ", self_ns(node));
	fprintf(writer->out, "\"%s", is_end ? ", shape=octagon, peripheries=2" : "");
	put_color(writer, "color", node->total.time_ns);
	fputs("];\n", writer->out);
}

static void put_edge(const struct writer *writer, const struct call_node *from,
		     const struct call_node *to, uint64_t time_ns, bool to_holder)
{
	fprintf(writer->out, "\tn%u -> n%u [label=\" %s%s\", penwidth=%ld%s", from->id, to->id,
		to_holder ? "held by, " : "", quantity_share(time_ns, writer->total_ns).text,
		1 + lround(3 * share_of(writer, time_ns)), to_holder ? ", style=dashed" : "");
	put_color(writer, "color", time_ns);
	put_color(writer, "fontcolor", time_ns);
	fputs("];\n", writer->out);
}

static void put_calls(const struct writer *writer, const struct call_node *node)
{
	FOR_EACH_POINTER (const struct call_edge, edge, node->edges)
		if (g_hash_table_contains(writer->drawn, edge->callee) &&
		    edge->cost.time_ns >= writer->least_edge_ns)
			put_edge(writer, node, edge->callee, edge->cost.time_ns, false);
}

static void put_holders(struct writer *writer, const struct call_node *lock)
{
	const struct report_lock *entry = lock->entry;
	g_auto(row_sums_t) sums = row_sums_start();

	FOR_EACH (const struct site, site, entry->holders) {
		const struct frame *origin = origin_of_wait(site->stack, entry->lock->info.layer);
		const struct call_node *node =
			origin ? call_graph_function(writer->graph, origin) : NULL;
		g_autofree char *key = node ? g_strdup_printf("%u", node->id) : NULL;

		if (node)
			row_sums_add(&sums, key, node, site->time_ns, site->count);
	}
	FOR_EACH_POINTER (const struct row_sum, holder, sums.rows) {
		if (holder->time_ns < writer->least_node_ns)
			continue;
		put_node(writer, holder->first);
		put_edge(writer, lock, holder->first, holder->time_ns, true);
	}
}

static void put_taking(FILE *out, const char *verb, const struct stack *stack)
{
	struct callers callers = callers_of_lock(stack, LAYER_USER);
	g_autofree char *place = callers_join(&callers, TAKING_CALLERS);

	fprintf(out, " %s in ", verb);
	put_line(out, callers.count ? place : "(no stack)", NAME_CHARACTERS);
}

static void put_inversion(FILE *out, const GArray *inversion, guint number)
{
	fprintf(out,
		"\tsubgraph cluster_inversion%u {\n"
		"\tgraph [label=\"Inversion: orders that can deadlock\", color=firebrick];\n",
		number);
	for (guint i = 0; i < inversion->len; i++) {
		const struct order_edge *edge = inversion_edge(inversion, i);
		g_autofree char *name = inversion_name_lock(inversion, i);

		fprintf(out, "\ti%u_%u [shape=octagon, color=firebrick, label=\"", number, i);
		put_line(out, name, NAME_CHARACTERS);
		fprintf(out, "\"];\n\ti%u_%u -> i%u_%u [color=firebrick, label=\"", number, i,
			number, (i + 1) % inversion->len);
		put_taking(out, "held", edge->held_stack);
		put_taking(out, "next taken", edge->stack);
		fputs("\"];\n", out);
	}
	fputs("\t}\n", out);
}

static void put_path(FILE *out, const struct cause *cause)
{
	fputs("\tsubgraph cluster_cause {\n\tgraph [color=firebrick, label=\"", out);
	put_line(out, cause->text, TITLE_CHARACTERS);
	fputs("\"];\n", out);
	for (guint i = 0; i < cause->path->len; i++) {
		const struct cause_step *step = &g_array_index(cause->path, struct cause_step, i);
		g_autofree char *who =
			g_strdup_printf("%s (pid %u)", step->thread->process, step->thread->pid);

		fprintf(out, "\tc%u [color=%s, label=\"", i,
			i + 1 == cause->path->len ? "firebrick" : "gray30");
		put_line(out, who, NAME_CHARACTERS);
		put_line(out, step->does, NAME_CHARACTERS);
		put_line(out, step->where, NAME_CHARACTERS);
		fputs("\"];\n", out);
		if (i)
			fprintf(out, "\tc%u -> c%u%s;\n", i - 1, i,
				step->is_suspect ? " [style=dashed, label=\" suspect\"]" : "");
	}
	fputs("\t}\n", out);
}

/* A lock is the point of the picture, so it goes before functions of the same size. */
static int compare_nodes(const void *left, const void *right)
{
	const struct call_node *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->total.time_ns, b->total.time_ns);

	return order ? order : !a->entry - !b->entry;
}

static void put_title(const struct writer *writer, const struct report *report, bool holders,
		      guint left_out)
{
	g_autofree char *title = samples_title(report, holders);
	g_autofree char *losses = losses_describe(report->profile);

	fputs("\tgraph [fontname=\"sans-serif\", labelloc=t, nodesep=0.2, ranksep=0.3, label=\"",
	      writer->out);
	put_line(writer->out, title, TITLE_CHARACTERS);
	fprintf(writer->out, "%s in all", quantity_time(writer->total_ns).text);
	if (left_out)
		fprintf(writer->out, "; %s small node%s left out", quantity_count(left_out).text,
			plural(left_out));
	fputs("\\n", writer->out);
	put_line(writer->out, losses, TITLE_CHARACTERS);
	fputs(" \"];\n"
	      "\tnode [fontname=\"sans-serif\", fontsize=11, fontcolor=white, shape=box, "
	      "style=filled];\n"
	      "\tedge [fontname=\"sans-serif\", fontsize=10];\n",
	      writer->out);
}

static guint count_shown(const struct writer *writer, const GPtrArray *nodes, guint limit)
{
	guint count = 0;

	while (count < MIN(nodes->len, limit) &&
	       ((struct call_node *)nodes->pdata[count])->total.time_ns >= writer->least_node_ns)
		count++;
	return count;
}

void dot_write(FILE *out, const struct report *report, const struct output_options *options)
{
	g_autoptr(call_graph_t) graph = call_graph_create(
		report, (struct call_graph_options){ .holders = options->holders,
						     .all_frames = options->verbose });
	g_autoptr(GHashTable) drawn = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) nodes = g_ptr_array_new();
	struct writer writer = { out, graph, drawn, .total_ns = report_total_ns(report) };
	guint limit = options->hide_noise ? MOST_NODES : G_MAXUINT;

	if (options->hide_noise) {
		writer.least_node_ns = writer.total_ns / NODE_PARTS;
		writer.least_edge_ns = writer.total_ns / EDGE_PARTS;
	}
	if (report->view.top && !mode_shows_locks(report->profile->mode))
		limit = report->view.top;
	g_ptr_array_extend(nodes, graph->nodes, NULL, NULL);
	g_ptr_array_sort(nodes, compare_nodes);

	guint shown = count_shown(&writer, nodes, limit);

	fputs("digraph lockprof {\n", out);
	put_title(&writer, report, options->holders, nodes->len - shown);
	for (guint i = 0; i < shown; i++)
		put_node(&writer, nodes->pdata[i]);
	for (guint i = 0; i < shown; i++)
		put_calls(&writer, nodes->pdata[i]);
	for (guint i = 0; !options->holders && i < shown; i++)
		if (((struct call_node *)nodes->pdata[i])->entry)
			put_holders(&writer, nodes->pdata[i]);
	for (guint i = 0; i < report->inversions->len; i++)
		put_inversion(out, report->inversions->pdata[i], i);
	if (report->cause.text)
		put_path(out, &report->cause);
	fputs("}\n", out);
}
