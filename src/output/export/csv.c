/* One table in CSV (RFC 4180): of groups, of locks or of stacks. What is unknown is empty. */
#include <inttypes.h>

#include "analysis/callers.h"
#include "base/each.h"
#include "output/escape.h"
#include "output/format.h"
#include "profile/names.h"

#define END_OF_RECORD "\r\n"
#define MEASURES "contended,wait_total_ns,wait_avg_ns,wait_p50_ns,wait_p99_ns,wait_max_ns,estimated"

/* Each field is followed by a comma, and the record's end takes the last away. */
static void put_text(GString *record, const char *text)
{
	if (text)
		escape_append_csv(record, text);
	g_string_append_c(record, ',');
}

static void put_known(GString *record, uint64_t value, bool known)
{
	if (known)
		g_string_append_printf(record, "%" PRIu64, value);
	g_string_append_c(record, ',');
}

static void put_number(GString *record, uint64_t value)
{
	put_known(record, value, true);
}

static void end_record(FILE *out, GString *record)
{
	fprintf(out, "%.*s" END_OF_RECORD, (int)record->len - 1, record->str);
	g_string_truncate(record, 0);
}

static void put_measures(GString *record, const struct report_lock *entry, bool counted)
{
	const struct wait_stats *stats = &entry->stats;

	put_known(record, stats->contended, stats->contended || (counted && !entry->estimated));
	put_number(record, stats->wait_ns);
	put_known(record, entry->avg_ns, stats->contended);
	put_known(record, entry->p50_ns, stats->contended && entry->p50_ns);
	put_known(record, entry->p99_ns, stats->contended && entry->p99_ns);
	put_known(record, stats->max_ns, stats->contended);
	g_string_append(record, entry->estimated ? "true," : "false,");
}

static void put_first_site(GString *record, const GArray *sites, enum layer layer)
{
	const struct frame *origin =
		sites->len ? origin_of_wait(site_at(sites, 0)->stack, layer) : NULL;
	g_autofree char *name = origin ? name_of_frame(origin, true) : NULL;

	put_text(record, name);
}

static void write_locks(FILE *out, const struct report *report, GString *record)
{
	fputs("id,name,layer,type,pid,address," MEASURES
	      ",sleeps,retries,failed,in_progress,top_waiter,top_holder,diagnosis,inferred,"
	      "family,family_name" END_OF_RECORD,
	      out);
	FOR_EACH_POINTER (const struct report_lock, entry, report->locks) {
		const struct lock_info *info = &entry->lock->info;
		g_autofree char *address = g_strdup_printf("0x%" PRIx64, info->address);

		put_number(record, entry->id);
		put_text(record, info->name);
		put_text(record, layer_names[info->layer]);
		put_text(record, info->type);
		put_known(record, info->pid, info->pid);
		put_text(record, info->address ? address : NULL);
		put_measures(record, entry, true);
		put_number(record, entry->stats.sleeps);
		put_number(record, entry->stats.retries);
		put_number(record, entry->stats.failed);
		put_number(record, entry->stats.in_progress);
		put_first_site(record, entry->waiters, info->layer);
		put_first_site(record, entry->holders, info->layer);
		put_text(record,
			 entry->diagnosis_text ? diagnosis_kind_names[entry->diagnosis] : NULL);
		g_string_append(record, info->inferred ? "true," : "false,");
		put_known(record, entry->family ? entry->family->id : 0, entry->family);
		put_text(record, entry->family ? entry->family->name : NULL);
		end_record(out, record);
	}
}

static void write_groups(FILE *out, const struct report *report, GString *record)
{
	bool of_locks = mode_shows_locks(report->profile->mode);

	fprintf(out, "key,%s" END_OF_RECORD,
		of_locks ? MEASURES ",main_lock" : "count,time_ns,runqueue_ns");
	FOR_EACH_POINTER (const struct report_group, group, report->groups) {
		put_text(record, group->key);
		if (of_locks) {
			put_measures(record, &group->sum, false);
			put_text(record,
				 group->main_lock ? group->main_lock->lock->info.name : NULL);
		} else {
			put_number(record, group->sum.stats.contended);
			put_number(record, group->sum.stats.wait_ns);
			put_number(record, group->runqueue_ns);
		}
		end_record(out, record);
	}
}

static void put_stack(GString *record, const struct stack *stack, bool whole_names)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for (uint32_t i = 0; i < stack->depth; i++) {
		g_autofree char *name = name_of_frame(stack->frames[i], !whole_names);

		g_string_append_printf(text, "%s%s", i ? " < " : "", name);
	}
	put_text(record, stack->depth ? text->str : NULL);
}

static void put_thread(GString *record, const struct thread *thread)
{
	put_known(record, thread->pid, thread->pid);
	put_known(record, thread->tid, thread->tid);
	put_text(record, thread->comm);
}

static void write_times(FILE *out, const struct report *report, GString *record, bool whole_names)
{
	guint count = view_count_listed(&report->view, report->times->len);

	fprintf(out, "pid,tid,comm,reason,count,time_ns,runqueue_ns,stack%s" END_OF_RECORD,
		report->view.wakers ? ",waker_pid,waker_tid,waker_comm,waker_stack" : "");
	for (guint i = 0; i < count; i++) {
		const struct time_row *row = &g_array_index(report->times, struct time_row, i);

		put_thread(record, row->thread);
		put_text(record, row->reason);
		put_number(record, row->count);
		put_number(record, row->time_ns);
		put_number(record, row->runqueue_ns);
		put_stack(record, row->stack, whole_names);
		if (row->waker) {
			put_thread(record, row->waker);
			put_stack(record, row->waker_stack, whole_names);
		} else if (report->view.wakers) {
			g_string_append(record, ",,,,");
		}
		end_record(out, record);
	}
}

void csv_write(FILE *out, const struct report *report, const struct output_options *options)
{
	g_autoptr(GString) record = g_string_new(NULL);

	if (report->view.by > BY_LOCK)
		write_groups(out, report, record);
	else if (mode_shows_locks(report->profile->mode))
		write_locks(out, report, record);
	else
		write_times(out, report, record, options->verbose);
}
