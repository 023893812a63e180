/*
 * The JSON report. It is streamed, one lock or stack to a line: a tree of objects would take
 * hundreds of times the profile's memory, which holds each frame only once.
 */
#include <inttypes.h>

#include "bpf/bucket.h"
#include "output/escape.h"
#include "output/format.h"

#define SCHEMA 1
#define FLUSH_BYTES 65536
/* Members of the root, and of its lists, each start a line. */
#define LINE_DEPTH 2

struct writer {
	FILE *out;
	const struct report *report;
	GString *text;	    /* not yet written */
	GHashTable *frames; /* each one's text */
	int depth;
	bool empty; /* the open list or object has no member yet */
	bool one_line;
};

static void new_line(struct writer *writer)
{
	g_string_append_printf(writer->text, "\n%*s", 2 * writer->depth, "");
}

/* In all of these, the key is NULL for a member of a list. */
static void put_key(struct writer *writer, const char *key)
{
	if (!writer->empty)
		g_string_append_c(writer->text, ',');
	if (writer->depth && writer->depth <= LINE_DEPTH && !writer->one_line)
		new_line(writer);
	else if (!writer->empty)
		g_string_append_c(writer->text, ' ');
	writer->empty = false;
	if (key) {
		g_string_append_c(writer->text, '"');
		g_string_append(writer->text, key);
		g_string_append(writer->text, "\": ");
	}
}

static void put_literal(struct writer *writer, const char *key, const char *literal)
{
	put_key(writer, key);
	g_string_append(writer->text, literal);
}

static void begin(struct writer *writer, const char *key, const char *bracket)
{
	put_literal(writer, key, bracket);
	writer->depth++;
	writer->empty = true;
}

static void end(struct writer *writer, const char *bracket)
{
	if (writer->depth-- <= LINE_DEPTH && !writer->empty && !writer->one_line)
		new_line(writer);
	g_string_append(writer->text, bracket);
	writer->empty = false;
	if (writer->out && (writer->text->len > FLUSH_BYTES || !writer->depth)) {
		fwrite(writer->text->str, 1, writer->text->len, writer->out);
		g_string_truncate(writer->text, 0);
	}
}

static void put_string(struct writer *writer, const char *key, const char *value)
{
	put_key(writer, key);
	escape_append_json(writer->text, value);
}

static void put_bool(struct writer *writer, const char *key, bool value)
{
	put_literal(writer, key, value ? "true" : "false");
}

static void put_known(struct writer *writer, const char *key, uint64_t value, bool known)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%" PRIu64, value);
	put_literal(writer, key, known ? digits : "null");
}

static void put_number(struct writer *writer, const char *key, uint64_t value)
{
	put_known(writer, key, value, true);
}

static void put_nonzero(struct writer *writer, const char *key, uint64_t value)
{
	put_known(writer, key, value, value);
}

static void put_address(struct writer *writer, const char *key, uint64_t address)
{
	char text[24];

	snprintf(text, sizeof(text), "\"0x%" PRIx64 "\"", address);
	put_literal(writer, key, address ? text : "null");
}

static char *frame_text(const struct frame *frame)
{
	struct writer writer = { .text = g_string_new(NULL),
				 .depth = LINE_DEPTH + 1,
				 .empty = true };

	begin(&writer, NULL, "{");
	put_string(&writer, "function", frame->function);
	put_string(&writer, "module", frame->module);
	put_address(&writer, "offset", frame->offset);
	put_string(&writer, "file", frame->file);
	put_nonzero(&writer, "line", frame->line);
	put_bool(&writer, "kernel", frame->kind == FRAME_KERNEL);
	put_bool(&writer, "inlined", frame->inlined);
	put_bool(&writer, "plumbing", frame->plumbing);
	end(&writer, "}");
	return g_string_free(writer.text, false);
}

static void put_stack(struct writer *writer, const struct stack *stack)
{
	begin(writer, "stack", "[");
	for (uint32_t i = 0; i < stack->depth; i++) {
		char *text = g_hash_table_lookup(writer->frames, stack->frames[i]);

		if (!text) {
			text = frame_text(stack->frames[i]);
			g_hash_table_insert(writer->frames, (void *)stack->frames[i], text);
		}
		put_literal(writer, NULL, text);
	}
	end(writer, "]");
}

static void put_identity(struct writer *writer, const struct lock *lock)
{
	put_string(writer, "name", lock->info.name);
	put_string(writer, "layer", layer_names[lock->info.layer]);
	put_string(writer, "type", lock->info.type);
	put_bool(writer, "idle", lock->info.idle);
	put_bool(writer, "inferred", lock->info.inferred);
	put_address(writer, "address", lock->info.address);
	put_nonzero(writer, "pid", lock->info.pid);
	put_string(writer, "file", lock->info.file);
	put_nonzero(writer, "line", lock->info.line);
	if (!lock->mappings)
		return;
	begin(writer, "mappings", "[");
	for (guint i = 0; i < lock->mappings->len; i++) {
		const struct lock_mapping *mapping =
			&g_array_index(lock->mappings, struct lock_mapping, i);

		begin(writer, NULL, "{");
		put_nonzero(writer, "pid", mapping->pid);
		put_address(writer, "address", mapping->address);
		end(writer, "}");
	}
	end(writer, "]");
}

static void put_durations(struct writer *writer, const struct report_lock *entry)
{
	const struct wait_stats *stats = &entry->stats;

	put_known(writer, "wait_avg_ns", entry->avg_ns, stats->contended);
	put_known(writer, "wait_max_ns", stats->max_ns, stats->contended);
	put_known(writer, "wait_p50_ns", entry->p50_ns, stats->contended && entry->p50_ns);
	put_known(writer, "wait_p99_ns", entry->p99_ns, stats->contended && entry->p99_ns);
	put_bool(writer, "estimated", entry->estimated);
}

static void put_measures(struct writer *writer, const struct report_lock *entry)
{
	const struct wait_stats *stats = &entry->stats;

	put_known(writer, "contended", stats->contended, stats->contended || !entry->estimated);
	put_number(writer, "sleeps", stats->sleeps);
	put_number(writer, "retries", stats->retries);
	put_number(writer, "failed", stats->failed);
	put_number(writer, "in_progress", stats->in_progress);
	put_number(writer, "wait_total_ns", stats->wait_ns);
	put_durations(writer, entry);
	put_number(writer, "estimated_ns", stats->estimated_ns);
	put_number(writer, "wakeup_ns", entry->wakeup_ns);
	put_number(writer, "unattributed_ns", entry->unattributed_ns);
	put_number(writer, "excess_blame_ns", entry->excess_blame_ns);
}

static void put_histogram(struct writer *writer, const struct histogram *histogram)
{
	begin(writer, "histogram", "[");
	for (uint32_t i = 0; i < histogram->length; i++) {
		const struct histogram_bin *bin = &histogram->bins[i];

		if (bin->count <= 0)
			continue;
		begin(writer, NULL, "{");
		put_number(writer, "from_ns", bucket_floor_ns(bin->bucket));
		put_number(writer, "to_ns", bucket_floor_ns(bin->bucket + 1));
		put_number(writer, "count", bin->count);
		end(writer, "}");
	}
	end(writer, "]");
}

static void put_waiter(struct writer *writer, const struct site *site)
{
	put_number(writer, "wait_ns", site->time_ns);
	put_number(writer, "count", site->count);
}

static void put_holder(struct writer *writer, const struct site *site)
{
	put_number(writer, "blame_ns", site->time_ns);
	put_string(writer, "evidence", evidence_names[site->evidence]);
	put_number(writer, "count", site->count);
	put_nonzero(writer, "held_ns", site->held_ns);
	put_nonzero(writer, "pid", site->thread ? site->thread->pid : 0);
	put_nonzero(writer, "tid", site->thread ? site->thread->tid : 0);
	put_string(writer, "comm", site->thread && site->thread->pid ? site->thread->comm : NULL);
	put_bool(writer, "other_threads", site->has_other_threads);
}

static void put_activity(struct writer *writer, const struct site *site)
{
	put_string(writer, "state", holder_state_names[site->state]);
	put_number(writer, "blame_ns", site->time_ns);
	put_nonzero(writer, "blocked_on", site->blocked_on ? site->blocked_on->id : 0);
}

static void put_sites(struct writer *writer, const char *key, const GArray *sites,
		      void (*put_fields)(struct writer *writer, const struct site *site))
{
	begin(writer, key, "[");
	for (guint i = 0; i < sites->len; i++) {
		begin(writer, NULL, "{");
		put_fields(writer, site_at(sites, i));
		put_stack(writer, site_at(sites, i)->stack);
		end(writer, "}");
	}
	end(writer, "]");
}

static void put_locks(struct writer *writer, const char *key, const GPtrArray *entries)
{
	begin(writer, key, "[");
	for (guint i = 0; i < entries->len; i++) {
		const struct report_lock *entry = entries->pdata[i];

		begin(writer, NULL, "{");
		put_number(writer, "id", entry->id);
		put_identity(writer, entry->lock);
		put_nonzero(writer, "family", entry->family ? entry->family->id : 0);
		put_measures(writer, entry);
		if (entry->diagnosis_text) {
			begin(writer, "diagnosis", "{");
			put_string(writer, "kind", diagnosis_kind_names[entry->diagnosis]);
			put_string(writer, "text", entry->diagnosis_text);
			end(writer, "}");
		} else {
			put_literal(writer, "diagnosis", "null");
		}
		put_histogram(writer, &entry->stats.histogram);
		put_sites(writer, "waiters", entry->waiters, put_waiter);
		put_sites(writer, "holders", entry->holders, put_holder);
		put_sites(writer, "holder_activity", entry->activities, put_activity);
		end(writer, "}");
	}
	end(writer, "]");
}

static void put_families(struct writer *writer, const GPtrArray *families)
{
	begin(writer, "families", "[");
	for (guint i = 0; i < families->len; i++) {
		const struct family *family = families->pdata[i];
		const struct lock *hottest = family->members->pdata[0];

		begin(writer, NULL, "{");
		put_number(writer, "id", family->id);
		put_string(writer, "name", family->name);
		put_string(writer, "layer", layer_names[hottest->info.layer]);
		put_string(writer, "type", hottest->info.type);
		put_number(writer, "lock_count", family->members->len);
		put_number(writer, "wait_total_ns", family->wait_ns);
		put_number(writer, "hottest_ns", family->hottest_ns);
		end(writer, "}");
	}
	end(writer, "]");
}

static void put_groups(struct writer *writer, const struct report *report)
{
	put_string(writer, "by", grouping_names[report->view.by]);
	put_number(writer, "group_count", report->group_count);
	begin(writer, "groups", "[");
	for (guint i = 0; i < report->groups->len; i++) {
		const struct report_group *group = report->groups->pdata[i];

		begin(writer, NULL, "{");
		put_string(writer, "key", group->key);
		put_nonzero(writer, "contended", group->sum.stats.contended);
		put_number(writer, "wait_total_ns", group->sum.stats.wait_ns);
		if (mode_shows_locks(report->profile->mode)) {
			put_durations(writer, &group->sum);
			put_string(writer, "main_lock",
				   group->main_lock ? group->main_lock->lock->info.name : NULL);
		} else {
			put_number(writer, "runqueue_ns", group->runqueue_ns);
		}
		end(writer, "}");
	}
	end(writer, "]");
}

static void put_thread(struct writer *writer, const struct thread *thread)
{
	put_nonzero(writer, "pid", thread->pid);
	put_nonzero(writer, "tid", thread->tid);
	put_string(writer, "comm", thread->comm);
}

static void put_deadlock(struct writer *writer, const struct deadlock *deadlock)
{
	begin(writer, NULL, "{");
	put_string(writer, "kind", deadlock_kind_names[deadlock->kind]);
	begin(writer, "threads", "[");
	for (guint i = 0; i < deadlock->threads->len; i++) {
		const struct stuck_thread *stuck =
			&g_array_index(deadlock->threads, struct stuck_thread, i);
		const struct report_lock *entry = report_find(writer->report, stuck->waits_for);

		begin(writer, NULL, "{");
		put_thread(writer, stuck->thread);
		put_nonzero(writer, "waits_for", entry ? entry->id : 0);
		put_nonzero(writer, "held_by", stuck->held_by);
		put_stack(writer, stuck->stack);
		end(writer, "}");
	}
	end(writer, "]");
	end(writer, "}");
}

static void put_waker(struct writer *writer, const struct time_row *row)
{
	if (!row->waker) {
		put_literal(writer, "waker", "null");
		return;
	}
	begin(writer, "waker", "{");
	put_thread(writer, row->waker);
	put_stack(writer, row->waker_stack);
	end(writer, "}");
}

static void put_times(struct writer *writer, const struct report *report)
{
	guint count = MIN(report->times->len, report->view.top ? report->view.top : G_MAXUINT);

	begin(writer, "reasons", "[");
	for (guint i = 0; i < report->reasons->len; i++) {
		const struct reason_total *total =
			&g_array_index(report->reasons, struct reason_total, i);

		begin(writer, NULL, "{");
		put_string(writer, "reason", total->reason);
		put_number(writer, "time_ns", total->time_ns);
		put_number(writer, "runqueue_ns", total->runqueue_ns);
		put_number(writer, "count", total->count);
		end(writer, "}");
	}
	end(writer, "]");
	begin(writer, "stacks", "[");
	for (guint i = 0; i < count; i++) {
		const struct time_row *row = &g_array_index(report->times, struct time_row, i);

		begin(writer, NULL, "{");
		put_thread(writer, row->thread);
		put_string(writer, "reason", row->reason);
		put_number(writer, "time_ns", row->time_ns);
		put_number(writer, "runqueue_ns", row->runqueue_ns);
		put_number(writer, "count", row->count);
		put_stack(writer, row->stack);
		if (report->view.wakers)
			put_waker(writer, row);
		end(writer, "}");
	}
	end(writer, "]");
}

static void put_summary(struct writer *writer, const struct report *report)
{
	const struct profile *profile = report->profile;

	put_number(writer, "schema", SCHEMA);
	put_string(writer, "mode", mode_names[profile->mode]);
	put_string(writer, "target", profile->target);
	put_number(writer, "start_ns", profile->start_ns);
	put_number(writer, "duration_ns", profile->duration_ns);
	put_nonzero(writer, "thread_count", profile->thread_count);
	put_number(writer, "untraced_children", profile->untraced_children);
	put_number(writer, "lock_count", report->lock_count);
	put_number(writer, "filtered_out_ns", report->filtered_ns);
	begin(writer, "layers", "{");
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		enum coverage coverage =
			mode_shows_locks(profile->mode) ? profile->coverage[layer] : COVERAGE_NONE;

		begin(writer, layer_names[layer], "{");
		put_number(writer, "wait_total_ns", report->layer_ns[layer]);
		put_string(writer, "coverage", coverage_names[coverage]);
		end(writer, "}");
	}
	end(writer, "}");
}

static void put_caveats(struct writer *writer, const struct profile *profile)
{
	begin(writer, "lost", "{");
	put_number(writer, "events", profile->lost.events);
	put_number(writer, "stacks", profile->lost.stacks);
	put_number(writer, "wait_ns", profile->lost.wait_ns);
	put_number(writer, "recursion_misses", profile->lost.recursion_misses);
	end(writer, "}");
	begin(writer, "warnings", "[");
	for (guint i = 0; i < profile->warnings->len; i++)
		put_string(writer, NULL, profile->warnings->pdata[i]);
	end(writer, "]");
}

void json_write(FILE *out, const struct report *report, const struct output_options *options)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GHashTable) frames = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	struct writer writer = { out,	 report,	text,
				 frames, .empty = true, .one_line = options->in_series };

	begin(&writer, NULL, "{");
	put_summary(&writer, report);
	put_locks(&writer, "locks", report->locks);
	put_families(&writer, report->families);
	put_locks(&writer, "idle_waits", report->idle_waits);
	put_locks(&writer, "related_locks", report->related);
	begin(&writer, "deadlocks", "[");
	for (guint i = 0; i < report->profile->deadlocks->len; i++)
		put_deadlock(&writer, report->profile->deadlocks->pdata[i]);
	end(&writer, "]");
	if (!mode_shows_locks(report->profile->mode))
		put_times(&writer, report);
	if (report->view.by != BY_NOTHING)
		put_groups(&writer, report);
	put_caveats(&writer, report->profile);
	end(&writer, "}");
	fputc('\n', out);
}
