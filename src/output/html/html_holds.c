/* The data for src/web/holds.js. */
#include "analysis/rank/timed_holds.h"
#include "output/html/html_data.h"
#include "output/text/text.h"
#include "profile/names.h"

#define MOST_OPEN_HOLDS 10

static void put_sum(struct writer *writer, const struct hold_sum *sum)
{
	enum layer layer = sum->lock->info.layer;
	g_autofree char *name = text_hold_label(sum);

	begin(writer, NULL, '{');
	put_string(writer, "name", name);
	put_string(writer, "category", layer_names[layer]);
	put_number(writer, "held_ns", sum->held_ns);
	put_number(writer, "count", sum->stats.count);
	put_number(writer, "waited", sum->stats.waited);
	put_number(writer, "avg_ns", sum->avg_ns);
	put_number(writer, "p99_ns", sum->p99_ns);
	put_number(writer, "max_ns", sum->stats.max_ns);
	put_callers(writer, "where",
		    callers_of_lock(g_array_index(sum->sites, struct hold_site, 0).stack, layer));
	end(writer, "}");
}

static void put_open_hold(struct writer *writer, const struct open_hold *hold)
{
	g_autofree char *name = name_of_lock(hold->lock);

	begin(writer, NULL, '{');
	put_string(writer, "name", name);
	put_number(writer, "tid", hold->row->thread->tid);
	put_number(writer, "has_exited", hold->row->end == END_ORPHANED);
	put_number(writer, "time_ns", hold->row->stats.max_ns);
	put_callers(writer, "where", callers_of_lock(hold->row->stack, hold->lock->info.layer));
	end(writer, "}");
}

void html_put_holds(struct writer *writer)
{
	const struct report *report = writer->report;

	begin(writer, "holds", '[');
	for (guint i = 0; i < report->holds->len && (!report->view.top || i < report->view.top);
	     i++)
		put_sum(writer, report->holds->pdata[i]);
	end(writer, "]");
	begin(writer, "open_holds", '[');
	for (guint i = 0; i < MIN(report->open_holds->len, MOST_OPEN_HOLDS); i++)
		put_open_hold(writer, &g_array_index(report->open_holds, struct open_hold, i));
	end(writer, "]");
}

static void put_taking(struct writer *writer, const char *key, const GArray *inversion, guint index,
		       bool is_read, const struct stack *stack)
{
	g_autofree char *name = inversion_name_lock(inversion, index);

	begin(writer, key, '{');
	put_string(writer, "name", name);
	put_number(writer, "is_read", is_read);
	put_callers(writer, "where", callers_of_lock(stack, LAYER_USER));
	begin(writer, "stack", '[');
	for (uint32_t i = 0; i < stack->depth; i++) {
		g_autofree char *frame = name_of_frame(stack->frames[i], true);

		put_string(writer, NULL, frame);
	}
	end(writer, "]}");
}

void html_put_inversions(struct writer *writer)
{
	const GPtrArray *all = writer->report->inversions;

	if (!writer->report->profile->has_order)
		return;
	begin(writer, "inversions", '[');
	for (guint i = 0; i < all->len; i++) {
		const GArray *inversion = all->pdata[i];

		begin(writer, NULL, '[');
		for (guint e = 0; e < inversion->len; e++) {
			const struct order_edge *edge = inversion_edge(inversion, e);

			begin(writer, NULL, '{');
			put_number(writer, "tid", edge->thread->tid);
			put_string(writer, "comm", edge->thread->comm);
			put_taking(writer, "held", inversion, e, edge->holds_to_read,
				   edge->held_stack);
			put_taking(writer, "taken", inversion, e + 1, edge->takes_to_read,
				   edge->stack);
			end(writer, "}");
		}
		end(writer, "]");
	}
	end(writer, "]");
}
