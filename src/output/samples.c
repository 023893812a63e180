/*
 * Each wait, hold or time row becomes one sample. Holds are scaled to the reconciled blame, and
 * made-up frames carry the wake-up delay and the unattributed wait.
 */
#include "output/samples.h"

#include "analysis/quantity.h"
#include "base/each.h"

static const struct thread no_holder = { .comm = "[no holder]", .process = "[no holder]" };
static const struct frame unknown_frame, wakeup_frame = { .function = "[wake-up delay]" },
					 unattributed_frame = { .function = "[unattributed]" };
static const struct stack unknown = { .depth = 1, .frames = { &unknown_frame } };
static const struct stack wakeup = { .depth = 1, .frames = { &wakeup_frame } };
static const struct stack unattributed = { .depth = 1, .frames = { &unattributed_frame } };

static void add(GArray *samples, struct sample sample)
{
	if (!sample.stack->depth)
		sample.stack = &unknown;
	if (sample.time_ns || sample.count)
		g_array_append_val(samples, sample);
}

static void add_waiters(GArray *samples, const struct report_lock *entry)
{
	FOR_EACH_POINTER (const struct wait_row, row, entry->lock->waits)
		add(samples, (struct sample){ entry, NULL, row->thread, row->stack,
					      row->stats.wait_ns, row->stats.contended });
}

/* Scaling the running sum, not each row, loses nothing to rounding. */
static void add_holders(GArray *samples, const struct report_lock *entry)
{
	uint64_t booked_ns = 0, given_ns = 0;

	FOR_EACH_POINTER (const struct hold_row, row, entry->lock->holds) {
		booked_ns += row->blame_ns;

		uint64_t due_ns = scale(booked_ns, entry->blame_ns, entry->booked_blame_ns);

		add(samples, (struct sample){ entry, NULL, row->thread, row->stack,
					      due_ns - given_ns, row->count });
		given_ns = due_ns;
	}
	add(samples, (struct sample){ entry, NULL, &no_holder, &wakeup, entry->wakeup_ns, 0 });
	add(samples,
	    (struct sample){ entry, NULL, &no_holder, &unattributed, entry->unattributed_ns, 0 });
}

GArray *samples_of(const struct report *report, bool holders)
{
	GArray *samples = g_array_new(false, false, sizeof(struct sample));

	for (guint i = 0; mode_shows_locks(report->profile->mode) && i < report->locks->len; i++)
		(holders ? add_holders : add_waiters)(samples, report->locks->pdata[i]);
	FOR_EACH (const struct time_row, row, report->times)
		add(samples, (struct sample){ NULL, row, row->thread, row->stack, row->time_ns,
					      row->count });
	return samples;
}

GArray *samples_of_lock(const struct report_lock *entry, bool holders)
{
	GArray *samples = g_array_new(false, false, sizeof(struct sample));

	(holders ? add_holders : add_waiters)(samples, entry);
	return samples;
}

const char *sample_category(const struct sample *sample)
{
	if (sample->time)
		return sample->time->reason;
	if (sample->entry->lock->info.is_blocking)
		return "blocked";
	return sample->entry->lock->info.idle ? "idle"
					      : layer_names[sample->entry->lock->info.layer];
}

char *samples_title(const struct report *report, bool holders)
{
	const struct profile *profile = report->profile;

	return g_strdup_printf("%s%s: %s%s%s",
			       holders ? "Waiting caused by holders"
				       : mode_infos[profile->mode].subject,
			       mode_infos[profile->mode].sources == SOURCE_ONCPU ? ", sampled" : "",
			       profile->target ? profile->target : "", profile->target ? ", " : "",
			       quantity_time(profile->duration_ns).text);
}
