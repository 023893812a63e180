/* The JSON report. Its members are a promise: see docs/formats.md. */
#include "analysis/explain/whose.h"
#include <math.h>

#include "analysis/rank/worst.h"
#include "base/each.h"
#include "bpf/abi/bucket.h"
#include "output/json/json_holds.h"

#define SCHEMA 1

static void put_mapping(struct json_writer *writer, const void *item)
{
	const struct lock_mapping *mapping = item;

	json_nonzero(writer, "pid", mapping->pid);
	json_address(writer, "address", mapping->address);
}

static void put_identity(struct json_writer *writer, const struct lock *lock)
{
	const struct thread *waiter = whose_waiter(lock);
	struct service service =
		service_of(waiter ? waiter->cgroup : NULL, waiter ? waiter->pod : NULL);

	json_string(writer, "name", lock->info.name);
	json_string(writer, "layer", layer_names[lock->info.layer]);
	json_string(writer, "type", lock->info.type);
	json_bool(writer, "idle", lock->info.idle);
	json_bool(writer, "inferred", lock->info.inferred);
	json_address(writer, "address", lock->info.address);
	json_nonzero(writer, "pid", lock->info.pid);
	json_service(writer, &service);
	json_string(writer, "file", lock->info.file);
	json_nonzero(writer, "line", lock->info.line);
	if (lock->mappings)
		json_rows(writer, "mappings", lock->mappings, G_MAXUINT, put_mapping);
}

static void put_durations(struct json_writer *writer, const struct report_lock *entry)
{
	const struct wait_stats *stats = &entry->stats;

	json_known(writer, "wait_avg_ns", entry->avg_ns, stats->contended);
	json_known(writer, "wait_max_ns", stats->max_ns, stats->contended);
	json_known(writer, "wait_p50_ns", entry->p50_ns, stats->contended && entry->p50_ns);
	json_known(writer, "wait_p99_ns", entry->p99_ns, stats->contended && entry->p99_ns);
	json_bool(writer, "estimated", entry->estimated);
}

static void put_measures(struct json_writer *writer, const struct report_lock *entry)
{
	const struct wait_stats *stats = &entry->stats;

	json_known(writer, "contended", stats->contended, stats->contended || !entry->estimated);
	json_number(writer, "sleeps", stats->sleeps);
	json_number(writer, "retries", stats->retries);
	json_number(writer, "failed", stats->failed);
	json_number(writer, "in_progress", stats->in_progress);
	json_number(writer, "wait_total_ns", stats->wait_ns);
	json_known(writer, "wait_error_ns", entry->error_ns, entry->is_error_known);
	put_durations(writer, entry);
	json_number(writer, "estimated_ns", stats->estimated_ns);
	json_number(writer, "wakeup_ns", entry->wakeup_ns);
	json_number(writer, "unattributed_ns", entry->unattributed_ns);
	json_number(writer, "excess_blame_ns", entry->excess_blame_ns);
}

static void put_histogram(struct json_writer *writer, const struct histogram *histogram)
{
	json_begin(writer, "histogram", "[");
	for (uint32_t i = 0; i < histogram->length; i++) {
		const struct histogram_bin *bin = &histogram->bins[i];

		if (bin->count <= 0)
			continue;
		json_begin(writer, NULL, "{");
		json_number(writer, "from_ns", bucket_floor_ns(bin->bucket));
		json_number(writer, "to_ns", bucket_floor_ns(bin->bucket + 1));
		json_number(writer, "count", bin->count);
		json_end(writer, "}");
	}
	json_end(writer, "]");
}

static void put_waiter(struct json_writer *writer, const void *item)
{
	const struct site *site = item;

	json_number(writer, "wait_ns", site->time_ns);
	json_number(writer, "count", site->count);
	json_stack(writer, site->stack);
}

static void put_holder(struct json_writer *writer, const void *item)
{
	const struct site *site = item;

	json_number(writer, "blame_ns", site->time_ns);
	json_string(writer, "evidence", evidence_names[site->evidence]);
	json_number(writer, "count", site->count);
	json_nonzero(writer, "held_ns", site->held_ns);
	json_nonzero(writer, "pid", site->thread ? site->thread->pid : 0);
	json_nonzero(writer, "tid", site->thread ? site->thread->tid : 0);
	json_string(writer, "comm", site->thread && site->thread->pid ? site->thread->comm : NULL);
	json_bool(writer, "other_threads", site->has_other_threads);
	json_stack(writer, site->stack);
}

static void put_activity(struct json_writer *writer, const void *item)
{
	const struct site *site = item;

	json_string(writer, "state", holder_state_names[site->state]);
	json_number(writer, "blame_ns", site->time_ns);
	json_nonzero(writer, "blocked_on", site->blocked_on ? site->blocked_on->id : 0);
	json_stack(writer, site->stack);
}

static void put_gain(struct json_writer *writer, const void *item)
{
	const struct gain *gain = item;
	char factor[G_ASCII_DTOSTR_BUF_SIZE];

	json_literal(writer, "factor",
		     g_ascii_formatd(factor, sizeof(factor), "%.2f", gain->factor));
	json_string(writer, "limit", gain_limit_names[gain->limit]);
	json_string(writer, "text", gain->text);
}

static void put_diagnosis(struct json_writer *writer, const void *item)
{
	const struct report_lock *entry = item;

	json_string(writer, "kind", diagnosis_kind_names[entry->diagnosis]);
	json_string(writer, "text", entry->diagnosis_text);
}

static void put_lock(struct json_writer *writer, const void *item)
{
	const struct report_lock *entry = item;

	json_number(writer, "id", entry->id);
	put_identity(writer, entry->lock);
	json_nonzero(writer, "family", entry->family ? entry->family->id : 0);
	put_measures(writer, entry);
	json_record(writer, "diagnosis", entry->diagnosis_text ? entry : NULL, put_diagnosis);
	json_record(writer, "gain", entry->gain.text ? &entry->gain : NULL, put_gain);
	put_histogram(writer, &entry->stats.histogram);
	json_rows(writer, "waiters", entry->waiters, G_MAXUINT, put_waiter);
	json_rows(writer, "holders", entry->holders, G_MAXUINT, put_holder);
	json_rows(writer, "holder_activity", entry->activities, G_MAXUINT, put_activity);
	json_record(writer, "holds", entry->holds, json_holds);
}

static void put_peer(struct json_writer *writer, const void *item)
{
	const struct report_lock *entry = item;

	json_string(writer, "address", entry->lock->info.peer);
	json_nonzero(writer, "pid", entry->peer ? entry->peer->pid : 0);
	json_string(writer, "comm", entry->peer ? entry->peer->process : NULL);
}

static void put_cause_step(struct json_writer *writer, const void *item)
{
	const struct cause_step *step = item;

	json_thread(writer, step->thread);
	json_string(writer, "waits_for", step->waits_for);
	json_string(writer, "text", step->does);
	json_bool(writer, "is_suspect", step->is_suspect);
	json_stack(writer, step->stack);
}

static void put_cause(struct json_writer *writer, const void *item)
{
	const struct cause *cause = item;

	json_string(writer, "text", cause->text);
	json_rows(writer, "path", cause->path, G_MAXUINT, put_cause_step);
}

static void put_blocked(struct json_writer *writer, const void *item)
{
	const struct report_lock *entry = item;
	const struct lock_info *info = &entry->lock->info;

	json_number(writer, "id", entry->id);
	json_string(writer, "kind", info->type);
	json_string(writer, "name", info->name);
	json_string(writer, "reason", info->reason);
	json_number(writer, "wait_total_ns", entry->stats.wait_ns);
	json_bool(writer, "estimated", entry->estimated);
	json_nonzero(writer, "hung_ns", entry->stuck_ns);
	json_rows(writer, "waiters", entry->waiters, G_MAXUINT, put_waiter);
	json_rows(writer, "ended_by", entry->holders, G_MAXUINT, put_holder);
	json_record(writer, "peer", info->peer || entry->peer ? entry : NULL, put_peer);
}

static void put_requests(struct json_writer *writer, const void *item)
{
	const struct requests *requests = item;

	json_number(writer, "unanswered", (uint64_t)lround(requests->unanswered));
	json_number(writer, "in_backlog", (uint64_t)lround(requests->in_backlog));
	json_number(writer, "oldest_ns", requests->oldest_ns);
}

static void put_judged_place(struct json_writer *writer, const void *item)
{
	const struct judged_place *place = item;

	json_string(writer, "where", place->where);
	json_string(writer, "judgement", standing_names[place->standing]);
	json_string(writer, "reason", place->reason);
	json_number(writer, "time_ns", place->time_ns);
}

static void put_family(struct json_writer *writer, const void *item)
{
	const struct family *family = item;
	const struct lock *hottest = family->members->pdata[0];

	json_number(writer, "id", family->id);
	json_string(writer, "name", family->name);
	json_string(writer, "layer", layer_names[hottest->info.layer]);
	json_string(writer, "type", hottest->info.type);
	json_number(writer, "lock_count", family->members->len);
	json_number(writer, "wait_total_ns", family->wait_ns);
	json_number(writer, "hottest_ns", family->hottest_ns);
	json_record(writer, "gain", family->gain.text ? &family->gain : NULL, put_gain);
}

static void put_group(struct json_writer *writer, const void *item)
{
	const struct report_group *group = item;

	json_string(writer, "key", group->key);
	json_nonzero(writer, "contended", group->sum.stats.contended);
	json_number(writer, "wait_total_ns", group->sum.stats.wait_ns);
	if (mode_shows_locks(writer->report->profile->mode)) {
		put_durations(writer, &group->sum);
		json_string(writer, "main_lock",
			    group->main_lock ? group->main_lock->lock->info.name : NULL);
	} else {
		json_number(writer, "runqueue_ns", group->runqueue_ns);
	}
}

static void put_deadlocked_thread(struct json_writer *writer, const void *item)
{
	const struct stuck_thread *stuck = item;
	const struct report_lock *entry = report_find(writer->report, stuck->waits_for);

	json_thread(writer, stuck->thread);
	json_nonzero(writer, "waits_for", entry ? entry->id : 0);
	json_nonzero(writer, "held_by", stuck->held_by);
	json_stack(writer, stuck->stack);
}

static void put_deadlock(struct json_writer *writer, const void *item)
{
	const struct deadlock *deadlock = item;

	json_string(writer, "kind", deadlock_kind_names[deadlock->kind]);
	json_rows(writer, "threads", deadlock->threads, G_MAXUINT, put_deadlocked_thread);
}

static void put_stuck(struct json_writer *writer, const void *item)
{
	const struct report_lock *entry = item;
	const GArray *stalls = writer->report->profile->stalls;

	json_number(writer, "lock", entry->id);
	json_number(writer, "unreleased_ns", entry->stuck_ns);
	json_begin(writer, "threads", "[");
	FOR_EACH (const struct stall, stall, stalls) {
		const struct stuck_thread *waiter = &stall->waiter;

		if (waiter->waits_for != entry->lock)
			continue;
		json_begin(writer, NULL, "{");
		json_thread(writer, waiter->thread);
		json_nonzero(writer, "held_by", waiter->held_by);
		json_stack(writer, waiter->stack);
		json_end(writer, "}");
	}
	json_end(writer, "]");
}

static void put_worst_wait(struct json_writer *writer, const void *item)
{
	const struct long_wait *wait = item;

	json_nonzero(writer, "begin_unix_ns", worst_begin_unix_ns(writer->report, wait));
	json_number(writer, "wait_ns", wait->wait_ns);
	json_thread(writer, wait->thread);
	json_number(writer, "lock", report_find(writer->report, wait->lock)->id);
	json_stack(writer, wait->stack);
	json_begin(writer, "holders", "[");
	for (int i = 0; i < long_wait_count_holders(wait); i++) {
		json_begin(writer, NULL, "{");
		json_nonzero(writer, "blame_ns", wait->holders[i].held_ns);
		json_thread(writer, wait->holders[i].thread);
		json_stack(writer, wait->holders[i].stack);
		json_end(writer, "}");
	}
	json_end(writer, "]");
}

static void put_verdict(struct json_writer *writer, const void *item)
{
	const struct verdict *verdict = item;

	json_string(writer, "kind", verdict_kind_names[verdict->kind]);
	json_string(writer, "text", verdict->text);
	json_string(writer, "step", verdict->step);
}

static void put_thread_time(struct json_writer *writer, const void *item)
{
	const struct thread_time *time = item;

	for (int part = 0; part < PART_COUNT; part++) {
		g_autofree char *key = g_strconcat(part_names[part], "_ns", NULL);

		json_number(writer, key, time->parts_ns[part]);
	}
}

static void put_waker(struct json_writer *writer, const void *item)
{
	const struct time_row *row = item;

	json_thread(writer, row->waker);
	json_stack(writer, row->waker_stack);
}

static void put_reason(struct json_writer *writer, const void *item)
{
	const struct reason_total *total = item;

	json_string(writer, "reason", total->reason);
	json_number(writer, "time_ns", total->time_ns);
	json_number(writer, "runqueue_ns", total->runqueue_ns);
	json_number(writer, "count", total->count);
}

static void put_time(struct json_writer *writer, const void *item)
{
	const struct time_row *row = item;

	json_thread(writer, row->thread);
	json_string(writer, "reason", row->reason);
	json_string(writer, "judgement", row->judgement);
	json_number(writer, "time_ns", row->time_ns);
	json_number(writer, "runqueue_ns", row->runqueue_ns);
	json_number(writer, "count", row->count);
	json_stack(writer, row->stack);
	if (writer->report->view.wakers)
		json_record(writer, "waker", row->waker ? row : NULL, put_waker);
}

static void put_summary(struct json_writer *writer, const struct report *report)
{
	const struct profile *profile = report->profile;

	json_number(writer, "schema", SCHEMA);
	json_string(writer, "mode", mode_names[profile->mode]);
	json_string(writer, "target", profile->target);
	json_string(writer, "host", profile->host);
	json_service(writer, &report->service);
	json_nonzero(writer, "begin_unix_ns",
		     profile->epoch_ns ? profile->epoch_ns + profile->start_ns : 0);
	json_number(writer, "start_ns", profile->start_ns);
	json_number(writer, "duration_ns", profile->duration_ns);
	json_number(writer, "switched_off_ns", profile->switched_off_ns);
	json_nonzero(writer, "thread_count", profile->thread_count);
	json_number(writer, "untraced_children", profile->untraced_children);
	json_number(writer, "lock_count", report->lock_count);
	json_number(writer, "filtered_out_ns", report->filtered_ns);
	json_begin(writer, "layers", "{");
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		enum coverage coverage =
			mode_shows_locks(profile->mode) ? profile->coverage[layer] : COVERAGE_NONE;

		json_begin(writer, layer_names[layer], "{");
		json_number(writer, "wait_total_ns", report->layer_ns[layer]);
		json_string(writer, "coverage", coverage_names[coverage]);
		json_end(writer, "}");
	}
	json_end(writer, "}");
}

static void put_share(struct json_writer *writer, const char *key, double share, bool is_known)
{
	char text[G_ASCII_DTOSTR_BUF_SIZE];

	json_literal(writer, key,
		     is_known ? g_ascii_formatd(text, sizeof(text), "%.6f", share) : "null");
}

static void put_caveats(struct json_writer *writer, const struct profile *profile)
{
	json_begin(writer, "cost", "{");
	put_share(writer, "cpu_share", profile_cost_share(profile), profile->cost_ns);
	put_share(writer, "traced_share",
		  profile->duration_ns ? (double)profile_traced_ns(profile) / profile->duration_ns
				       : 1,
		  true);
	json_nonzero(writer, "per_hold_ns", profile->hold_cost_ns);
	put_share(writer, "slowdown", writer->report->slowdown, writer->report->slowdown > 0);
	json_end(writer, "}");
	json_begin(writer, "lost", "{");
	json_number(writer, "events", profile->lost.events);
	json_number(writer, "stacks", profile->lost.stacks);
	json_number(writer, "wait_ns", profile->lost.wait_ns);
	json_number(writer, "recursion_misses", profile->lost.recursion_misses);
	json_end(writer, "}");
	json_begin(writer, "warnings", "[");
	for (guint i = 0; i < profile->warnings->len; i++)
		json_string(writer, NULL, warning_at(profile->warnings, i)->text);
	json_end(writer, "]");
}

void json_write(FILE *out, const struct report *report, const struct output_options *options)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GHashTable) frames = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	enum json_layout layout = options->in_series ? JSON_ONE_LINE : JSON_LINES;
	struct json_writer writer = { out, report, options, layout, text, .frames = frames };
	g_autoptr(GPtrArray) locks = g_ptr_array_copy(report->locks, NULL, NULL);

	g_ptr_array_extend(locks, report->unwaited, NULL, NULL);
	json_begin(&writer, NULL, "{");
	put_summary(&writer, report);
	json_record(&writer, "verdict", report->verdict.text ? &report->verdict : NULL,
		    put_verdict);
	json_record(&writer, "thread_time",
		    report->thread_time.total_ns ? &report->thread_time : NULL, put_thread_time);
	json_record(&writer, "cause", report->cause.text ? &report->cause : NULL, put_cause);
	json_list(&writer, "locks", locks, put_lock);
	json_list(&writer, "blocked", report->blocked, put_blocked);
	json_record(&writer, "requests",
		    report->judged.requests.is_known ? &report->judged.requests : NULL,
		    put_requests);
	json_rows(&writer, "sleeps", report->judged.places,
		  view_count_listed(&report->view, report->judged.places->len), put_judged_place);
	json_list(&writer, "families", report->families, put_family);
	json_list(&writer, "idle_waits", report->idle_waits, put_lock);
	json_list(&writer, "related_locks", report->related, put_lock);
	json_list(&writer, "deadlocks", report->profile->deadlocks, put_deadlock);
	json_list(&writer, "stuck", report->stuck, put_stuck);
	json_list(&writer, "worst_waits", report->worst_waits, put_worst_wait);
	json_inversions(&writer);
	if (!mode_shows_locks(report->profile->mode)) {
		json_rows(&writer, "reasons", report->reasons, G_MAXUINT, put_reason);
		json_rows(&writer, "stacks", report->times,
			  view_count_listed(&report->view, report->times->len), put_time);
	}
	if (report->view.by != BY_NOTHING) {
		json_string(&writer, "by", grouping_names[report->view.by]);
		json_number(&writer, "group_count", report->group_count);
		json_list(&writer, "groups", report->groups, put_group);
	}
	put_caveats(&writer, report->profile);
	json_end(&writer, "}");
	fputc('\n', out);
}
