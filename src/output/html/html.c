/* One page that loads nothing: the files of src/web, and the report as data for their scripts. */
#include <inttypes.h>
#include <string.h>

#include "analysis/callers.h"
#include "analysis/explain/gain.h"
#include "analysis/group/families.h"
#include "analysis/rank/timed_holds.h"
#include "analysis/trend.h"
#include "base/each.h"
#include "bpf/abi/bucket.h"
#include "output/escape.h"
#include "output/format.h"
#include "output/html/flame.h"
#include "output/html/html_data.h"
#include "output/losses.h"
#include "output/text/text.h"
#include "profile/names.h"
#include "web/assets.h"

#define MOST_FRAMES 20000 /* in each graph */
#define MOST_SITES 50	  /* of a lock's waiters, and of its holders */
#define SHA256_BYTES 32

void html_put_place(struct json_writer *writer, const struct place_name *place)
{
	json_string(writer, "where", place->where);
	json_string(writer, "source", place->source);
}

void html_put_callers(struct json_writer *writer, struct callers callers)
{
	g_auto(place_name_t) place = place_name_of(callers);

	html_put_place(writer, &place);
}

static void put_steps(struct json_writer *writer, const char *key, const uint64_t *steps_ns)
{
	json_begin(writer, key, "[");
	for (uint32_t i = 0; i < trend_length(writer->options->trend); i++)
		json_number(writer, NULL, steps_ns[i]);
	json_end(writer, "]");
}

static void put_lock_trend(struct json_writer *writer, const struct report_lock *entry)
{
	const struct trend *trend = writer->options->trend;

	if (!trend)
		return;

	g_autofree uint64_t *sums_ns = g_new0(uint64_t, trend_length(trend));

	for (guint i = 0; i < report_count_parts(entry); i++) {
		const uint64_t *steps_ns = trend_times_ns(trend, report_part(entry, i)->info.key);

		for (uint32_t step = 0; step < trend_length(trend); step++)
			sums_ns[step] += steps_ns[step];
	}
	put_steps(writer, "trend_ns", sums_ns);
}

static void put_flame(struct json_writer *writer, const char *key, struct folding folding,
		      const char *category)
{
	folding.whole_names = writer->options->verbose;

	g_autoptr(flame_t) flame =
		flame_create(flame_fold(writer->report, folding, category), MOST_FRAMES, 1, "");

	flame_append_json(json_key(writer, key), flame);
}

static void put_histogram(struct json_writer *writer, const struct histogram *histogram)
{
	json_begin(writer, "histogram", "[");
	for (const struct histogram_bin *bin = histogram->bins;
	     bin && bin < histogram->bins + histogram->length; bin++)
		if (bin->count > 0)
			g_string_append_printf(json_key(writer, NULL), "[%llu,%" PRId64 "]",
					       bucket_floor_ns(bin->bucket), bin->count);
	json_end(writer, "]");
}

static void put_sites(struct json_writer *writer, const char *key, const GArray *sites,
		      enum layer layer)
{
	json_begin(writer, key, "[");
	for (guint i = 0; i < MIN(sites->len, MOST_SITES); i++) {
		json_begin(writer, NULL, "{");
		json_number(writer, "time_ns", site_at(sites, i)->time_ns);
		html_put_callers(writer, callers_of_lock(site_at(sites, i)->stack, layer));
		json_end(writer, "}");
	}
	json_end(writer, "]");
}

static void put_activities(struct json_writer *writer, const struct report_lock *entry)
{
	json_begin(writer, "activities", "[");
	FOR_EACH (const struct site, site, entry->activities) {
		json_begin(writer, NULL, "{");
		json_string(writer, "state", holder_state_names[site->state]);
		json_number(writer, "time_ns", site->time_ns);
		json_number(writer, "blocked_on", site->blocked_on ? site->blocked_on->id : 0);
		html_put_callers(writer, callers_of_activity(site->stack, entry->lock->info.layer));
		json_end(writer, "}");
	}
	json_end(writer, "]");
}

/* What is unknown is left out. */
static void put_figures(struct json_writer *writer, const struct report_lock *entry)
{
	const struct wait_stats *stats = &entry->stats;

	json_number(writer, "time_ns", stats->wait_ns);
	json_number(writer, "estimated", entry->estimated);
	json_number(writer, "wakeup_ns", entry->wakeup_ns);
	json_number(writer, "failed", stats->failed);
	json_number(writer, "in_progress", stats->in_progress);
	json_number(writer, "stuck_ns", entry->stuck_ns);
	if (entry->gain.text) {
		json_number(writer, "gain_percent", (uint64_t)(100 * entry->gain.factor));
		json_string(writer, "gain", gain_show(&entry->gain).text);
		json_string(writer, "gain_text", entry->gain.text);
	}
	if (!stats->contended)
		return;
	json_number(writer, "count", stats->contended);
	json_number(writer, "avg_ns", entry->avg_ns);
	json_number(writer, "max_ns", stats->max_ns);
	if (entry->p99_ns) {
		json_number(writer, "p50_ns", entry->p50_ns);
		json_number(writer, "p99_ns", entry->p99_ns);
	}
}

static void put_lock(struct json_writer *writer, const struct report_lock *entry)
{
	const struct lock_info *info = &entry->lock->info;
	g_autofree char *name = families_label(entry), *family = families_describe(entry);
	g_autofree char *file = info->file ? g_path_get_basename(info->file) : NULL;

	json_begin(writer, NULL, "{");
	json_number(writer, "id", entry->id);
	json_string(writer, "name", writer->options->verbose && !family ? info->name : name);
	json_string(writer, "family", family);
	json_string(writer, "layer", layer_names[info->layer]);
	json_string(writer, "category",
		    info->is_blocking ? "blocked"
		    : info->idle      ? "idle"
				      : layer_names[info->layer]);
	json_string(writer, "type", info->type);
	json_number(writer, "inferred", info->inferred);
	json_string(writer, "file", file);
	json_number(writer, "line", info->line);
	json_number(writer, "pid", info->pid);
	if (info->address)
		json_address(writer, "address", info->address);
	json_string(writer, "diagnosis", entry->diagnosis_text);
	if (entry->holders->len)
		json_string(writer, "evidence",
			    evidence_names[site_at(entry->holders, 0)->evidence]);
	put_figures(writer, entry);
	put_histogram(writer, &entry->stats.histogram);
	put_activities(writer, entry);
	put_sites(writer, "waiter_sites", entry->waiters, info->layer);
	put_sites(writer, "holder_sites", entry->holders, info->layer);
	put_lock_trend(writer, entry);
	put_flame(writer, "waiters", (struct folding){ .lock = entry }, NULL);
	put_flame(writer, "holders", (struct folding){ .lock = entry, .holders = true }, NULL);
	json_end(writer, "}\n");
}

static void put_locks(struct json_writer *writer, const char *key, const GPtrArray *entries)
{
	json_begin(writer, key, "[");
	for (guint i = 0; i < entries->len; i++)
		put_lock(writer, entries->pdata[i]);
	json_end(writer, "]");
}

/* Returns the wait in which a thread hangs, which is its last for that lock; or NULL. */
static const struct long_wait *find_hung_wait(const struct profile *profile,
					      const struct stuck_thread *stuck)
{
	const struct long_wait *last = NULL;

	FOR_EACH (const struct long_wait, wait, profile->long_waits)
		if (wait->thread->tid == stuck->thread->tid && wait->lock == stuck->waits_for &&
		    (!last || wait->begin_ns + wait->wait_ns > last->begin_ns + last->wait_ns))
			last = wait;
	return last;
}

static void put_stuck(struct json_writer *writer, const void *item)
{
	const struct stuck_thread *stuck = item;
	const struct report_lock *entry = report_find(writer->report, stuck->waits_for);
	const struct long_wait *wait = find_hung_wait(writer->report->profile, stuck);

	if (wait) {
		json_number(writer, "begin_ns", wait->begin_ns);
		json_number(writer, "time_ns", wait->wait_ns);
	}
	json_number(writer, "tid", stuck->thread->tid);
	json_string(writer, "comm", stuck->thread->comm);
	json_number(writer, "waits_for", entry ? entry->id : 0);
	json_number(writer, "held_by", stuck->held_by);
	html_put_callers(writer, callers_of_lock(stuck->stack,
						 entry ? entry->lock->info.layer : LAYER_USER));
}

static void put_deadlock(struct json_writer *writer, const void *item)
{
	const struct deadlock *deadlock = item;

	json_string(writer, "kind", deadlock_kind_names[deadlock->kind]);
	json_rows(writer, "threads", deadlock->threads, G_MAXUINT, put_stuck);
}

static void put_stalls(struct json_writer *writer, const struct report *report)
{
	const GArray *stalls = report->profile->stalls;

	json_begin(writer, "stalls", "[");
	FOR_EACH (const struct stall, stall, stalls) {
		const struct stuck_thread *waiter = &stall->waiter;
		const struct report_lock *entry = report_find(report, waiter->waits_for);

		if (entry->stuck_ns && !entry->deadlock && !entry->lock->info.is_blocking)
			json_record(writer, NULL, waiter, put_stuck);
	}
	json_end(writer, "]");
}

static void put_cause_step(struct json_writer *writer, const void *item)
{
	const struct cause_step *step = item;

	json_string(writer, "process", step->thread->process);
	json_number(writer, "pid", step->has_other_processes ? 0 : step->thread->pid);
	json_string(writer, "does", step->does);
	json_string(writer, "where", step->where);
	json_bool(writer, "is_suspect", step->is_suspect);
	json_begin(writer, "frames", "[");
	for (uint32_t i = 0; i < step->stack->depth; i++) {
		g_autofree char *name = name_of_frame(step->stack->frames[i], true);

		json_string(writer, NULL, name);
	}
	json_end(writer, "]");
}

static void put_verdict(struct json_writer *writer, const struct report *report)
{
	static const char *const categories[PART_COUNT] = { "cpu",  "preempted", "lock",   "io",
							    "idle", "blocked",	 "unknown" };
	g_autofree char *next = text_next_command(report, writer->options);

	json_string(writer, "verdict", report->verdict.text);
	json_string(writer, "verdict_kind", verdict_kind_names[report->verdict.kind]);
	json_string(writer, "next", next ?: report->verdict.step);
	json_string(writer, "cause", report->cause.text);
	json_rows(writer, "path", report->cause.path, G_MAXUINT, put_cause_step);
	json_number(writer, "is_final", report->verdict.is_final && !writer->options->wants_locks);
	json_begin(writer, "thread_time", "[");
	for (int part = 0; report->thread_time.total_ns && part < PART_COUNT; part++) {
		json_begin(writer, NULL, "{");
		json_string(writer, "name", part_titles[part]);
		json_string(writer, "category", categories[part]);
		json_number(writer, "time_ns", report->thread_time.parts_ns[part]);
		json_end(writer, "}");
	}
	json_end(writer, "]");
}

static void put_reasons(struct json_writer *writer, const GArray *reasons)
{
	json_begin(writer, "reasons", "[");
	for (guint i = 0; i < reasons->len; i++) {
		const struct reason_total *total = &g_array_index(reasons, struct reason_total, i);

		json_begin(writer, NULL, "{");
		json_number(writer, "id", i + 1);
		json_string(writer, "name", palette_label(palette_kind_of_category(total->reason)));
		json_string(writer, "category", total->reason);
		json_number(writer, "time_ns", total->time_ns);
		json_number(writer, "runqueue_ns", total->runqueue_ns);
		json_number(writer, "count", total->count);
		if (writer->options->trend)
			put_steps(writer, "trend_ns",
				  trend_times_ns(writer->options->trend, total->reason));
		put_flame(writer, "stacks", (struct folding){ 0 }, total->reason);
		json_end(writer, "}\n");
	}
	json_end(writer, "]");
}

static void put_layers(struct json_writer *writer, const struct report *report)
{
	json_begin(writer, "layers", "[");
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		json_begin(writer, NULL, "{");
		json_string(writer, "name", layer_names[layer]);
		json_string(writer, "category", layer_names[layer]);
		json_string(writer, "coverage", coverage_names[report->profile->coverage[layer]]);
		json_number(writer, "time_ns", report->layer_ns[layer]);
		json_end(writer, "}");
	}
	json_end(writer, "]");
	json_begin(writer, "colors", "{");
	for (enum flame_kind kind = 0; kind < FLAME_KIND_COUNT; kind++)
		if (palette_category(kind))
			g_string_append_printf(json_key(writer, palette_category(kind)),
					       "\"#%06x\"", palette_color(kind));
	json_end(writer, "}");
}

static void put_summary(struct json_writer *writer, const struct report *report)
{
	const struct profile *profile = report->profile;
	g_autofree char *losses =
		writer->options->verbose || losses_matter(report) ? losses_describe(profile) : NULL;
	g_autofree char *children = losses_describe_children(profile);
	g_autofree char *slowdown = timed_holds_warn_of_slowdown(report);

	json_string(writer, "mode", mode_names[profile->mode]);
	json_string(writer, "target", profile->target);
	json_number(writer, "epoch_ms", profile->epoch_ns / 1000000);
	json_number(writer, "start_ns", profile->start_ns);
	json_number(writer, "duration_ns", profile->duration_ns);
	json_number(writer, "thread_count", profile->thread_count);
	json_string(writer, "untraced", children);
	json_number(writer, "time_ns", report_total_ns(report));
	json_number(writer, "lock_count", report->lock_count);
	json_number(writer, "idle_ns", report->idle_ns);
	json_number(writer, "filtered_ns", report->filtered_ns);
	if (writer->options->trend)
		put_steps(writer, "steps_ns", trend_durations_ns(writer->options->trend));
	json_begin(writer, "warnings", "[");
	if (losses)
		json_string(writer, NULL, losses);
	if (slowdown)
		json_string(writer, NULL, slowdown);
	for (guint i = 0; i < profile->warnings->len; i++)
		json_string(writer, NULL, warning_at(profile->warnings, i)->text);
	json_end(writer, "]");
}

static GString *make_data(const struct report *report, const struct output_options *options)
{
	struct json_writer writer = { NULL, report, options, JSON_IN_SCRIPT,
				      .text = g_string_new(NULL) };

	json_begin(&writer, NULL, "{");
	put_summary(&writer, report);
	put_layers(&writer, report);
	put_locks(&writer, "locks", report->locks);
	put_locks(&writer, "blocked", report->blocked);
	put_locks(&writer, "idle_waits", report->idle_waits);
	put_locks(&writer, "related", report->related);
	json_list(&writer, "deadlocks", report->profile->deadlocks, put_deadlock);
	put_stalls(&writer, report);
	html_put_holds(&writer);
	html_put_inversions(&writer);
	put_verdict(&writer, report);
	html_put_spikes(&writer);
	put_reasons(&writer, report->reasons);
	if (!mode_shows_locks(report->profile->mode))
		put_flame(&writer, "stacks", (struct folding){ 0 }, NULL);
	json_end(&writer, "}");
	return writer.text;
}

/* With this hash, the page's Content-Security-Policy lets its own script run, and no other. */
static char *script_hash(const char *script)
{
	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	guint8 digest[SHA256_BYTES];
	gsize length = sizeof(digest);

	g_checksum_update(checksum, (const guchar *)script, -1);
	g_checksum_get_digest(checksum, digest, &length);
	return g_base64_encode(digest, length);
}

void html_write(FILE *out, const struct report *report, const struct output_options *options)
{
	g_autofree char *style =
		g_strconcat(asset_theme_css, asset_flame_css, asset_report_css, NULL);
	g_autofree char *script = g_strconcat(
		asset_elements_js, asset_flame_js, asset_charts_js, asset_waitfor_js,
		asset_table_js, asset_places_js, asset_owners_js, asset_detail_js, asset_spikes_js,
		asset_address_js, asset_holds_js, asset_report_js, NULL);
	g_autofree char *hash = script_hash(script);
	g_autoptr(GString) data = make_data(report, options);
	g_autoptr(GString) page = g_string_new(asset_report_html);

	/* The data comes last, so that nothing in it is taken for a placeholder. */
	g_string_replace(page, "@HASH@", hash, 1);
	g_string_replace(page, "@STYLE@", style, 1);
	g_string_replace(page, "@SCRIPT@", script, 1);
	g_string_replace(page, "@DATA@", data->str, 1);
	fwrite(page->str, 1, page->len, out);
}
