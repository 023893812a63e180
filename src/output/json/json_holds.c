/* Writes a lock's timed holds with their call sites, and each inversion with its edges. */
#include "output/json/json_holds.h"

#include "base/each.h"

static void put_site(struct json_writer *writer, const void *item)
{
	const struct hold_site *site = item;

	json_number(writer, "total_ns", site->total_ns);
	json_number(writer, "count", site->count);
	json_bool(writer, "read", site->is_read);
	json_bool(writer, "from_before", site->is_release);
	json_stack(writer, site->stack);
}

static void put_unreleased(struct json_writer *writer, const GPtrArray *rows)
{
	json_begin(writer, "unreleased", "[");
	FOR_EACH_POINTER (const struct timed_hold_row, row, rows) {
		if (row->end != END_OPEN && row->end != END_ORPHANED)
			continue;
		json_begin(writer, NULL, "{");
		json_string(writer, "why", hold_end_names[row->end]);
		json_number(writer, "held_ns", row->stats.max_ns);
		json_thread(writer, row->thread);
		json_stack(writer, row->stack);
		json_end(writer, "}");
	}
	json_end(writer, "]");
}

void json_holds(struct json_writer *writer, const void *item)
{
	const struct hold_sum *sum = item;

	json_number(writer, "count", sum->stats.count);
	json_number(writer, "waited", sum->stats.waited);
	json_number(writer, "total_ns", sum->stats.total_ns);
	json_number(writer, "held_ns", sum->held_ns);
	json_number(writer, "max_ns", sum->stats.max_ns);
	json_known(writer, "p50_ns", sum->p50_ns, sum->stats.count);
	json_known(writer, "p99_ns", sum->p99_ns, sum->stats.count);
	json_rows(writer, "sites", sum->sites, G_MAXUINT, put_site);
	put_unreleased(writer, sum->lock->timed_holds);
}

static void put_edge(struct json_writer *writer, const struct order_edge *edge,
		     const struct lock *taken)
{
	json_begin(writer, NULL, "{");
	json_string(writer, "held", edge->held->info.name);
	json_address(writer, "held_address", edge->held->info.address);
	json_bool(writer, "held_to_read", edge->holds_to_read);
	json_string(writer, "taken", taken->info.name);
	json_address(writer, "taken_address", taken->info.address);
	json_bool(writer, "taken_to_read", edge->takes_to_read);
	json_thread(writer, edge->thread);
	json_stack(writer, edge->stack);
	json_named_stack(writer, "held_stack", edge->held_stack);
	json_end(writer, "}");
}

static void put_inversion(struct json_writer *writer, const void *item)
{
	const GArray *inversion = item;

	json_begin(writer, "locks", "[");
	for (guint e = 0; e < inversion->len; e++)
		json_string(writer, NULL, inversion_edge(inversion, e)->held->info.name);
	json_end(writer, "]");
	json_begin(writer, "edges", "[");
	for (guint e = 0; e < inversion->len; e++)
		put_edge(writer, inversion_edge(inversion, e),
			 inversion_edge(inversion, e + 1)->held);
	json_end(writer, "]");
}

void json_inversions(struct json_writer *writer)
{
	if (writer->report->profile->has_order)
		json_list(writer, "inversions", writer->report->inversions, put_inversion);
	else
		json_literal(writer, "inversions", "null");
}
