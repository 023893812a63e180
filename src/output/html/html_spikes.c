/*
 * The data for src/web/spikes.js: the longest waits of the whole trace, and the moment of each
 * step. A moment knows locks by their keys, which become the ids of the page's locks here.
 */
#include "analysis/sums.h"
#include "analysis/trend.h"
#include "base/each.h"
#include "output/html/html_data.h"

static void put_wait(struct json_writer *writer, const struct moment_wait *wait, uint64_t lock_id)
{
	json_begin(writer, NULL, "{");
	json_number(writer, "begin_ns", wait->begin_ns);
	json_number(writer, "chart_ns", wait->chart_ns);
	json_number(writer, "unix_ms", wait->unix_ns / 1000000);
	json_number(writer, "time_ns", wait->wait_ns);
	json_number(writer, "lock", lock_id);
	json_number(writer, "tid", wait->tid);
	html_put_place(writer, &wait->place);
	json_begin(writer, "holders", "[");
	for (int i = 0; i < wait->holder_count; i++) {
		json_begin(writer, NULL, "{");
		json_number(writer, "tid", wait->holders[i].tid);
		json_number(writer, "time_ns", wait->holders[i].held_ns);
		html_put_place(writer, &wait->holders[i].place);
		json_end(writer, "}");
	}
	json_end(writer, "]");
	json_end(writer, "}");
}

static void put_worst_waits(struct json_writer *writer)
{
	const struct report *report = writer->report;
	const struct trend *trend = writer->options->trend;

	json_begin(writer, "worst_waits", "[");
	FOR_EACH_POINTER (const struct long_wait, wait, report->worst_waits) {
		const struct moment_wait *timed = trend ? trend_find_wait(trend, wait) : NULL;
		struct moment_wait *named =
			moment_wait_create(wait, report->profile->epoch_ns, wait->begin_ns);

		if (timed) {
			named->chart_ns = timed->chart_ns;
			named->unix_ns = timed->unix_ns;
		}
		put_wait(writer, named, report_find(report, wait->lock)->id);
		moment_wait_unref(named);
	}
	json_end(writer, "]");
}

/* The members of a family all have its id. A lock that is not on the page gives 0. */
static GHashTable *find_ids(const struct report *report)
{
	GHashTable *ids = g_hash_table_new(g_str_hash, g_str_equal);

	FOR_EACH_POINTER (const struct report_lock, entry, report->locks)
		for (guint i = 0; i < report_count_parts(entry); i++)
			sums_add(ids, report_part(entry, i)->info.key, entry->id);
	return ids;
}

static void put_moment(struct json_writer *writer, const struct moment *moment, GHashTable *ids)
{
	json_begin(writer, NULL, "{");
	json_number(writer, "unix_ms", moment->unix_ns / 1000000);
	json_begin(writer, "holders", "[");
	FOR_EACH (const struct moment_blame, blame, moment->blames) {
		if (!sums_get(ids, blame->lock_key))
			continue;
		json_begin(writer, NULL, "{");
		json_number(writer, "lock", sums_get(ids, blame->lock_key));
		json_number(writer, "is_wakeup", blame->is_wakeup);
		json_number(writer, "time_ns", blame->blame_ns);
		html_put_place(writer, &blame->place);
		json_end(writer, "}");
	}
	json_end(writer, "]");
	json_begin(writer, "waits", "[");
	FOR_EACH_POINTER (const struct moment_wait, wait, moment->waits)
		if (sums_get(ids, wait->lock_key))
			put_wait(writer, wait, sums_get(ids, wait->lock_key));
	json_end(writer, "]");
	json_end(writer, "}\n");
}

void html_put_spikes(struct json_writer *writer)
{
	const struct trend *trend = writer->options->trend;
	g_autoptr(GHashTable) ids = find_ids(writer->report);

	put_worst_waits(writer);
	if (!trend)
		return;
	json_begin(writer, "moments", "[");
	for (uint32_t step = 0; step < trend_length(trend); step++)
		put_moment(writer, trend_moment(trend, step), ids);
	json_end(writer, "]");
}
