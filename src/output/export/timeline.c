/*
 * The longest waits as Trace Event JSON, for Perfetto. When a hold began and ended is not kept, so
 * the holder of most of a wait gets no slice of its own, only a mark at that wait's end, and an
 * arrow to it.
 */
#include <inttypes.h>

#include "analysis/rank/worst.h"
#include "base/each.h"
#include "output/escape.h"
#include "output/format.h"
#include "output/losses.h"
#include "output/samples.h"
#include "profile/names.h"

struct writer {
	FILE *out;
	GString *text;
	GHashTable *named; /* a set of the processes and threads that have a track */
	bool whole_names;
	bool any;
};

static void put_string(struct writer *writer, const char *before, const char *text)
{
	g_string_append(writer->text, before);
	escape_append_json(writer->text, text);
}

static void put_microseconds(struct writer *writer, const char *key, uint64_t time_ns)
{
	g_string_append_printf(writer->text, ", \"%s\": %" PRIu64 ".%03" PRIu64, key,
			       time_ns / 1000, time_ns % 1000);
}

static void flush(struct writer *writer)
{
	fputs(writer->text->str, writer->out);
	g_string_truncate(writer->text, 0);
}

static void begin_event(struct writer *writer, char phase, const struct thread *thread,
			const char *name)
{
	flush(writer);
	g_string_append_printf(writer->text, "%s\n{\"ph\": \"%c\", \"pid\": %u, \"tid\": %u",
			       writer->any ? "," : "", phase, thread->pid, thread->tid);
	put_string(writer, ", \"name\": ", name);
	writer->any = true;
}

static void name_track(struct writer *writer, const struct thread *thread, const char *kind,
		       uint32_t id, const char *name)
{
	if (!name || !g_hash_table_add(writer->named, g_strdup_printf("%s %u", kind, id)))
		return;
	begin_event(writer, 'M', thread, kind);
	put_string(writer, ", \"args\": {\"name\": ", name);
	g_string_append(writer->text, "}}");
}

static void begin_slice(struct writer *writer, const struct thread *thread, const char *verb,
			const struct lock *lock)
{
	g_autofree char *lock_name = name_of_lock(lock);
	g_autofree char *name = g_strconcat(verb, lock_name, NULL);

	name_track(writer, thread, "process_name", thread->pid, thread->process);
	name_track(writer, thread, "thread_name", thread->tid, thread->comm);
	begin_event(writer, 'X', thread, name);
	put_string(writer, ", \"cat\": ", layer_names[lock->info.layer]);
}

static void put_stack(struct writer *writer, const char *key, const struct stack *stack)
{
	g_string_append_printf(writer->text, ", \"%s\": [", key);
	for (uint32_t i = 0; stack && i < stack->depth; i++) {
		g_autofree char *name = name_of_frame(stack->frames[i], !writer->whole_names);

		put_string(writer, i ? ", " : "", name);
	}
	g_string_append_c(writer->text, ']');
}

static void end_slice(struct writer *writer, const struct long_wait *wait, uint32_t flow,
		      const char *direction)
{
	const struct wait_holder *holder = &wait->holders[0];

	if (holder->thread)
		g_string_append_printf(writer->text, ", \"bind_id\": \"0x%x\", \"%s\": true", flow,
				       direction);
	put_string(writer, ", \"args\": {\"lock\": ", wait->lock->info.name);
	put_string(writer, ", \"type\": ", wait->lock->info.type);
	put_stack(writer, "waiter_stack", wait->stack);
	if (holder->thread) {
		put_string(writer, ", \"holder\": ", holder->thread->comm);
		g_string_append_printf(writer->text, ", \"holder_tid\": %u", holder->thread->tid);
		put_stack(writer, "holder_stack", holder->stack);
		if (holder->held_ns)
			put_microseconds(writer, "held_us", holder->held_ns);
	}
	g_string_append(writer->text, "}}");
}

static void put_wait(struct writer *writer, const struct long_wait *wait, uint32_t flow)
{
	begin_slice(writer, wait->thread, "wait for ", wait->lock);
	put_microseconds(writer, "ts", wait->begin_ns);
	put_microseconds(writer, "dur", wait->wait_ns);
	end_slice(writer, wait, flow, "flow_out");
	if (!wait->holders[0].thread)
		return;
	begin_slice(writer, wait->holders[0].thread, "had held ", wait->lock);
	put_microseconds(writer, "ts", wait->begin_ns + wait->wait_ns);
	put_microseconds(writer, "dur", 0);
	end_slice(writer, wait, flow, "flow_in");
}

/* Of two that begin together, the outer one must come first. */
static int compare_waits(const void *left, const void *right)
{
	const struct long_wait *a = left, *b = right;
	int order = ascending(a->begin_ns, b->begin_ns);

	return order ? order : descending(a->wait_ns, b->wait_ns);
}

static GArray *listed_waits(const struct report *report)
{
	g_autoptr(GPtrArray) all = worst_find(report, UINT32_MAX);
	GArray *waits = g_array_new(false, false, sizeof(struct long_wait));

	FOR_EACH_POINTER (const struct long_wait, wait, all) {
		const struct report_lock *entry = report_find(report, wait->lock);

		if (entry->id <= report->locks->len)
			g_array_append_vals(waits, wait, 1);
	}
	g_array_sort(waits, compare_waits);
	return waits;
}

void timeline_write(FILE *out, const struct report *report, const struct output_options *options)
{
	g_autoptr(GArray) waits = listed_waits(report);
	g_autoptr(GString) text = g_string_new("{\"traceEvents\": [");
	g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autofree char *title = samples_title(report, false);
	g_autofree char *losses = losses_describe(report->profile);
	struct writer writer = { out, text, named, options->verbose, false };
	uint64_t shown_ns = 0;

	for (guint i = 0; i < waits->len; i++) {
		put_wait(&writer, &g_array_index(waits, struct long_wait, i), i + 1);
		shown_ns += g_array_index(waits, struct long_wait, i).wait_ns;
	}
	put_string(&writer, "\n], \"otherData\": {\"title\": ", title);
	put_string(&writer, ", \"lost\": ", losses);
	g_string_append_printf(text,
			       ", \"wait_total_ns\": %" PRIu64 ", \"shown_ns\": %" PRIu64 "}}\n",
			       report->wait_ns, shown_ns);
	flush(&writer);
}
