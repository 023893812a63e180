/* Writes the timed holds and the inversions as data for src/web/holds.js. */
#include "analysis/rank/timed_holds.h"
#include "base/each.h"
#include "output/html/html_data.h"
#include "output/text/text.h"
#include "profile/names.h"

#define MOST_OPEN_HOLDS 10

static void put_sum(struct json_writer *writer, const void *item)
{
	const struct hold_sum *sum = item;
	enum layer layer = sum->lock->info.layer;
	g_autofree char *name = text_hold_label(sum);

	json_string(writer, "name", name);
	json_string(writer, "category", layer_names[layer]);
	json_number(writer, "held_ns", sum->held_ns);
	json_number(writer, "count", sum->stats.count);
	json_number(writer, "waited", sum->stats.waited);
	json_number(writer, "avg_ns", sum->avg_ns);
	json_number(writer, "p99_ns", sum->p99_ns);
	json_number(writer, "max_ns", sum->stats.max_ns);
	html_put_callers(
		writer,
		callers_of_lock(g_array_index(sum->sites, struct hold_site, 0).stack, layer));
}

static void put_open_hold(struct json_writer *writer, const void *item)
{
	const struct open_hold *hold = item;
	g_autofree char *name = name_of_lock(hold->lock);

	json_string(writer, "name", name);
	json_number(writer, "tid", hold->row->thread->tid);
	json_number(writer, "has_exited", hold->row->end == END_ORPHANED);
	json_number(writer, "time_ns", hold->row->stats.max_ns);
	html_put_callers(writer, callers_of_lock(hold->row->stack, hold->lock->info.layer));
}

void html_put_holds(struct json_writer *writer)
{
	const struct report *report = writer->report;

	json_begin(writer, "holds", "[");
	for (guint i = 0; i < view_count_listed(&report->view, report->holds->len); i++)
		json_record(writer, NULL, report->holds->pdata[i], put_sum);
	json_end(writer, "]");
	json_rows(writer, "open_holds", report->open_holds, MOST_OPEN_HOLDS, put_open_hold);
}

static void put_taking(struct json_writer *writer, const char *key, const GArray *inversion,
		       guint index, bool is_read, const struct stack *stack)
{
	g_autofree char *name = inversion_name_lock(inversion, index);

	json_begin(writer, key, "{");
	json_string(writer, "name", name);
	json_number(writer, "is_read", is_read);
	html_put_callers(writer, callers_of_lock(stack, LAYER_USER));
	json_begin(writer, "stack", "[");
	for (uint32_t i = 0; i < stack->depth; i++) {
		g_autofree char *frame = name_of_frame(stack->frames[i], true);

		json_string(writer, NULL, frame);
	}
	json_end(writer, "]");
	json_end(writer, "}");
}

void html_put_inversions(struct json_writer *writer)
{
	const GPtrArray *all = writer->report->inversions;

	if (!writer->report->profile->has_order)
		return;
	json_begin(writer, "inversions", "[");
	FOR_EACH_POINTER (const GArray, inversion, all) {
		json_begin(writer, NULL, "[");
		for (guint e = 0; e < inversion->len; e++) {
			const struct order_edge *edge = inversion_edge(inversion, e);

			json_begin(writer, NULL, "{");
			json_number(writer, "tid", edge->thread->tid);
			json_string(writer, "comm", edge->thread->comm);
			put_taking(writer, "held", inversion, e, edge->holds_to_read,
				   edge->held_stack);
			put_taking(writer, "taken", inversion, e + 1, edge->takes_to_read,
				   edge->stack);
			json_end(writer, "}");
		}
		json_end(writer, "]");
	}
	json_end(writer, "]");
}
