/* One page that loads nothing: the files of src/web, and the report as data for their scripts. */
#include <inttypes.h>
#include <string.h>

#include "analysis/callers.h"
#include "analysis/explain/gain.h"
#include "analysis/group/families.h"
#include "analysis/rank/timed_holds.h"
#include "analysis/rank/worst.h"
#include "analysis/trend.h"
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

static void put_steps(struct writer *writer, const char *key, const uint64_t *steps_ns)
{
	begin(writer, key, '[');
	for (uint32_t i = 0; i < trend_length(writer->options->trend); i++)
		put_number(writer, NULL, steps_ns[i]);
	end(writer, "]");
}

static void put_trend(struct writer *writer, const char *key)
{
	if (writer->options->trend)
		put_steps(writer, "trend_ns", trend_times_ns(writer->options->trend, key));
}

static void put_lock_trend(struct writer *writer, const struct report_lock *entry)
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

static void put_flame(struct writer *writer, const char *key, struct folding folding,
		      const char *category)
{
	folding.whole_names = writer->options->verbose;

	g_autoptr(flame_t) flame =
		flame_create(flame_fold(writer->report, folding, category), MOST_FRAMES, 1, "");

	flame_append_json(put(writer, key), flame);
}

static void put_histogram(struct writer *writer, const struct histogram *histogram)
{
	begin(writer, "histogram", '[');
	for (const struct histogram_bin *bin = histogram->bins;
	     bin && bin < histogram->bins + histogram->length; bin++)
		if (bin->count > 0)
			g_string_append_printf(put(writer, NULL), "[%llu,%" PRId64 "]",
					       bucket_floor_ns(bin->bucket), bin->count);
	end(writer, "]");
}

static void put_sites(struct writer *writer, const char *key, const GArray *sites, enum layer layer)
{
	begin(writer, key, '[');
	for (guint i = 0; i < MIN(sites->len, MOST_SITES); i++) {
		begin(writer, NULL, '{');
		put_number(writer, "time_ns", site_at(sites, i)->time_ns);
		put_callers(writer, "where", callers_of_lock(site_at(sites, i)->stack, layer));
		end(writer, "}");
	}
	end(writer, "]");
}

static void put_activities(struct writer *writer, const struct report_lock *entry)
{
	begin(writer, "activities", '[');
	for (guint i = 0; i < entry->activities->len; i++) {
		const struct site *site = site_at(entry->activities, i);

		begin(writer, NULL, '{');
		put_string(writer, "state", holder_state_names[site->state]);
		put_number(writer, "time_ns", site->time_ns);
		put_number(writer, "blocked_on", site->blocked_on ? site->blocked_on->id : 0);
		put_callers(writer, "where",
			    callers_of_activity(site->stack, entry->lock->info.layer));
		end(writer, "}");
	}
	end(writer, "]");
}

/* What is unknown is left out. */
static void put_figures(struct writer *writer, const struct report_lock *entry)
{
	const struct wait_stats *stats = &entry->stats;

	put_number(writer, "time_ns", stats->wait_ns);
	put_number(writer, "estimated", entry->estimated);
	put_number(writer, "wakeup_ns", entry->wakeup_ns);
	put_number(writer, "failed", stats->failed);
	put_number(writer, "in_progress", stats->in_progress);
	put_number(writer, "stuck_ns", entry->stuck_ns);
	if (entry->gain.text) {
		put_number(writer, "gain_percent", (uint64_t)(100 * entry->gain.factor));
		put_string(writer, "gain", gain_show(&entry->gain).text);
		put_string(writer, "gain_text", entry->gain.text);
	}
	if (!stats->contended)
		return;
	put_number(writer, "count", stats->contended);
	put_number(writer, "avg_ns", entry->avg_ns);
	put_number(writer, "max_ns", stats->max_ns);
	if (entry->p99_ns) {
		put_number(writer, "p50_ns", entry->p50_ns);
		put_number(writer, "p99_ns", entry->p99_ns);
	}
}

static void put_lock(struct writer *writer, const struct report_lock *entry)
{
	const struct lock_info *info = &entry->lock->info;
	g_autofree char *name = families_label(entry), *family = families_describe(entry);
	g_autofree char *file = info->file ? g_path_get_basename(info->file) : NULL;

	begin(writer, NULL, '{');
	put_number(writer, "id", entry->id);
	put_string(writer, "name", writer->options->verbose && !family ? info->name : name);
	put_string(writer, "family", family);
	put_string(writer, "layer", layer_names[info->layer]);
	put_string(writer, "category", info->idle ? "idle" : layer_names[info->layer]);
	put_string(writer, "type", info->type);
	put_number(writer, "inferred", info->inferred);
	put_string(writer, "file", file);
	put_number(writer, "line", info->line);
	put_number(writer, "pid", info->pid);
	if (info->address)
		g_string_append_printf(put(writer, "address"), "\"0x%" PRIx64 "\"", info->address);
	put_string(writer, "diagnosis", entry->diagnosis_text);
	if (entry->holders->len)
		put_string(writer, "evidence",
			   evidence_names[site_at(entry->holders, 0)->evidence]);
	put_figures(writer, entry);
	put_histogram(writer, &entry->stats.histogram);
	put_activities(writer, entry);
	put_sites(writer, "waiter_sites", entry->waiters, info->layer);
	put_sites(writer, "holder_sites", entry->holders, info->layer);
	put_lock_trend(writer, entry);
	put_flame(writer, "waiters", (struct folding){ .lock = entry }, NULL);
	put_flame(writer, "holders", (struct folding){ .lock = entry, .holders = true }, NULL);
	end(writer, "}\n");
}

static void put_locks(struct writer *writer, const char *key, const GPtrArray *entries)
{
	begin(writer, key, '[');
	for (guint i = 0; i < entries->len; i++)
		put_lock(writer, entries->pdata[i]);
	end(writer, "]");
}

static void put_stuck(struct writer *writer, const struct stuck_thread *stuck)
{
	const struct report_lock *entry = report_find(writer->report, stuck->waits_for);

	begin(writer, NULL, '{');
	put_number(writer, "tid", stuck->thread->tid);
	put_string(writer, "comm", stuck->thread->comm);
	put_number(writer, "waits_for", entry ? entry->id : 0);
	put_number(writer, "held_by", stuck->held_by);
	put_callers(writer, "where",
		    callers_of_lock(stuck->stack, entry ? entry->lock->info.layer : LAYER_USER));
	end(writer, "}");
}

static void put_deadlocks(struct writer *writer, const GPtrArray *deadlocks)
{
	begin(writer, "deadlocks", '[');
	for (guint i = 0; i < deadlocks->len; i++) {
		const struct deadlock *deadlock = deadlocks->pdata[i];

		begin(writer, NULL, '{');
		put_string(writer, "kind", deadlock_kind_names[deadlock->kind]);
		begin(writer, "threads", '[');
		for (guint t = 0; t < deadlock->threads->len; t++)
			put_stuck(writer,
				  &g_array_index(deadlock->threads, struct stuck_thread, t));
		end(writer, "]}");
	}
	end(writer, "]");
}

static void put_stalls(struct writer *writer, const struct report *report)
{
	const GArray *stalls = report->profile->stalls;

	begin(writer, "stalls", '[');
	for (guint i = 0; i < stalls->len; i++) {
		const struct stuck_thread *waiter = &g_array_index(stalls, struct stall, i).waiter;
		const struct report_lock *entry = report_find(report, waiter->waits_for);

		if (entry->stuck_ns && !entry->deadlock)
			put_stuck(writer, waiter);
	}
	end(writer, "]");
}

static void put_worst_wait(struct writer *writer, const struct long_wait *wait)
{
	enum layer layer = wait->lock->info.layer;

	begin(writer, NULL, '{');
	put_number(writer, "begin_ns", wait->begin_ns);
	put_number(writer, "begin_unix_ms", worst_begin_unix_ns(writer->report, wait) / 1000000);
	put_number(writer, "time_ns", wait->wait_ns);
	put_number(writer, "lock", report_find(writer->report, wait->lock)->id);
	put_number(writer, "tid", wait->thread->tid);
	put_callers(writer, "where", callers_of_lock(wait->stack, layer));
	begin(writer, "holders", '[');
	for (int i = 0; i < long_wait_count_holders(wait); i++) {
		begin(writer, NULL, '{');
		put_number(writer, "time_ns", wait->holders[i].held_ns);
		put_callers(writer, "where", callers_of_lock(wait->holders[i].stack, layer));
		end(writer, "}");
	}
	end(writer, "]}");
}

static void put_verdict(struct writer *writer, const struct report *report)
{
	static const char *const categories[PART_COUNT] = { "cpu", "preempted", "lock", "io",
							    "idle" };
	g_autofree char *next = text_next_command(report, writer->options);

	put_string(writer, "verdict", report->verdict.text);
	put_string(writer, "next", next);
	put_number(writer, "is_final", report->verdict.is_final && !writer->options->wants_locks);
	begin(writer, "thread_time", '[');
	for (int part = 0; report->thread_time.total_ns && part < PART_COUNT; part++) {
		begin(writer, NULL, '{');
		put_string(writer, "name", part_titles[part]);
		put_string(writer, "category", categories[part]);
		put_number(writer, "time_ns", report->thread_time.parts_ns[part]);
		end(writer, "}");
	}
	end(writer, "]");
	begin(writer, "worst_waits", '[');
	for (guint i = 0; i < report->worst_waits->len; i++)
		put_worst_wait(writer, report->worst_waits->pdata[i]);
	end(writer, "]");
}

static void put_reasons(struct writer *writer, const GArray *reasons)
{
	begin(writer, "reasons", '[');
	for (guint i = 0; i < reasons->len; i++) {
		const struct reason_total *total = &g_array_index(reasons, struct reason_total, i);

		begin(writer, NULL, '{');
		put_number(writer, "id", i + 1);
		put_string(writer, "name", palette_label(palette_kind_of_category(total->reason)));
		put_string(writer, "category", total->reason);
		put_number(writer, "time_ns", total->time_ns);
		put_number(writer, "runqueue_ns", total->runqueue_ns);
		put_number(writer, "count", total->count);
		put_trend(writer, total->reason);
		put_flame(writer, "stacks", (struct folding){ 0 }, total->reason);
		end(writer, "}\n");
	}
	end(writer, "]");
}

static void put_layers(struct writer *writer, const struct report *report)
{
	begin(writer, "layers", '[');
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		begin(writer, NULL, '{');
		put_string(writer, "name", layer_names[layer]);
		put_string(writer, "category", layer_names[layer]);
		put_string(writer, "coverage", coverage_names[report->profile->coverage[layer]]);
		put_number(writer, "time_ns", report->layer_ns[layer]);
		end(writer, "}");
	}
	end(writer, "]");
	begin(writer, "colors", '{');
	for (enum flame_kind kind = 0; kind < FLAME_KIND_COUNT; kind++)
		if (palette_category(kind))
			g_string_append_printf(put(writer, palette_category(kind)), "\"#%06x\"",
					       palette_color(kind));
	end(writer, "}");
}

static void put_summary(struct writer *writer, const struct report *report)
{
	const struct profile *profile = report->profile;
	g_autofree char *losses =
		writer->options->verbose || losses_matter(report) ? losses_describe(profile) : NULL;
	g_autofree char *children = losses_describe_children(profile);
	g_autofree char *slowdown = timed_holds_warn_of_slowdown(report);

	put_string(writer, "mode", mode_names[profile->mode]);
	put_string(writer, "target", profile->target);
	put_number(writer, "epoch_ms", profile->epoch_ns / 1000000);
	put_number(writer, "start_ns", profile->start_ns);
	put_number(writer, "duration_ns", profile->duration_ns);
	put_number(writer, "thread_count", profile->thread_count);
	put_string(writer, "untraced", children);
	put_number(writer, "time_ns", report_total_ns(report));
	put_number(writer, "lock_count", report->lock_count);
	put_number(writer, "idle_ns", report->idle_ns);
	put_number(writer, "filtered_ns", report->filtered_ns);
	if (writer->options->trend)
		put_steps(writer, "steps_ns", trend_durations_ns(writer->options->trend));
	begin(writer, "warnings", '[');
	if (losses)
		put_string(writer, NULL, losses);
	if (slowdown)
		put_string(writer, NULL, slowdown);
	for (guint i = 0; i < profile->warnings->len; i++)
		put_string(writer, NULL, warning_at(profile->warnings, i)->text);
	end(writer, "]");
}

static GString *make_data(const struct report *report, const struct output_options *options)
{
	struct writer writer = { g_string_new("{"), report, options };

	put_summary(&writer, report);
	put_layers(&writer, report);
	put_locks(&writer, "locks", report->locks);
	put_locks(&writer, "idle_waits", report->idle_waits);
	put_locks(&writer, "related", report->related);
	put_deadlocks(&writer, report->profile->deadlocks);
	put_stalls(&writer, report);
	html_put_holds(&writer);
	html_put_inversions(&writer);
	put_verdict(&writer, report);
	put_reasons(&writer, report->reasons);
	if (!mode_shows_locks(report->profile->mode))
		put_flame(&writer, "stacks", (struct folding){ 0 }, NULL);
	end(&writer, "}");
	return writer.text;
}

/* By this the page's policy lets its own script run, and no other. */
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
	g_autofree char *script =
		g_strconcat(asset_elements_js, asset_flame_js, asset_charts_js, asset_waitfor_js,
			    asset_table_js, asset_detail_js, asset_spikes_js, asset_holds_js,
			    asset_report_js, NULL);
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
