/*
 * Keeps the latest slices, with each lock's rate in them, and two sums of bounded size: of all
 * slices, and of those that have dropped out of the list.
 */
#include "top/timeline.h"

#include "base/each.h"
#include "profile/copy.h"
#include "profile/history.h"
#include "profile/trim.h"
#include "store/recording.h"

struct timeline {
	struct view_options view;
	uint32_t max_rows;
	GPtrArray *slices; /* oldest first */
	GPtrArray *rates;  /* for each slice, a table of ns per second by lock key */
	struct profile *older;
	struct profile *total;
};

static GPtrArray *rates_create(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
}

struct timeline *timeline_create(const struct view_options *view, uint32_t max_rows)
{
	struct timeline *timeline = g_new0(struct timeline, 1);

	timeline->view = *view;
	timeline->view.top = 0;
	timeline->view.idle = true;
	timeline->max_rows = max_rows;
	timeline->slices = g_ptr_array_new_with_free_func((GDestroyNotify)profile_destroy);
	timeline->rates = rates_create();
	return timeline;
}

void timeline_reset(struct timeline *timeline)
{
	g_ptr_array_set_size(timeline->slices, 0);
	g_ptr_array_set_size(timeline->rates, 0);
	g_clear_pointer(&timeline->older, profile_destroy);
	g_clear_pointer(&timeline->total, profile_destroy);
}

void timeline_destroy(struct timeline *timeline)
{
	timeline_reset(timeline);
	g_ptr_array_unref(timeline->slices);
	g_ptr_array_unref(timeline->rates);
	g_free(timeline);
}

/* Rates come from a report, as the view decides which lock a wait is for, and if it counts. */
static GHashTable *rates_of(const struct profile *slice, const struct view_options *view)
{
	GHashTable *rates = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(report_t) report = report_create(slice, view);

	FOR_EACH_POINTER (const struct report_lock, entry, report->locks) {
		uint64_t rate = scale(entry->stats.wait_ns, NS_PER_S, slice->duration_ns);

		g_hash_table_insert(rates, g_strdup(entry->lock->info.key), GSIZE_TO_POINTER(rate));
	}
	return rates;
}

void timeline_add(struct timeline *timeline, struct profile *slice)
{
	slice = profile_trim(slice, timeline->max_rows);
	timeline->total = history_add(timeline->total, slice, timeline->max_rows);
	g_ptr_array_add(timeline->slices, slice);
	g_ptr_array_add(timeline->rates, rates_of(slice, &timeline->view));
	if (timeline->slices->len <= TIMELINE_SLICES)
		return;
	timeline->older =
		history_add(timeline->older, timeline->slices->pdata[0], timeline->max_rows);
	g_ptr_array_remove_index(timeline->slices, 0);
	g_ptr_array_remove_index(timeline->rates, 0);
}

const struct profile *timeline_total(const struct timeline *timeline)
{
	return timeline->total;
}

bool timeline_save(const struct timeline *timeline, const char *path, GError **error)
{
	g_autoptr(recording_t) recording = recording_open(path, error);

	if (!recording || (timeline->older && !recording_append(recording, timeline->older, error)))
		return false;
	for (guint i = 0; i < timeline->slices->len; i++)
		if (!recording_append(recording, timeline->slices->pdata[i], error))
			return false;
	return recording_finish(recording, error);
}

struct snapshot *snapshot_take(const struct timeline *timeline)
{
	guint count = timeline->slices->len;

	if (!count)
		return NULL;

	struct snapshot *snapshot = g_new(struct snapshot, 1);

	snapshot->recent = profile_create(MODE_LOCKS);
	snapshot->total = profile_create(MODE_LOCKS);
	snapshot->rates = rates_create();
	profile_merge(snapshot->total, timeline->total);
	for (guint i = 0; i < count; i++) {
		g_ptr_array_add(snapshot->rates, g_hash_table_ref(timeline->rates->pdata[i]));
		if (i + TIMELINE_RECENT >= count)
			profile_merge(snapshot->recent, timeline->slices->pdata[i]);
	}
	return snapshot;
}

void snapshot_destroy(struct snapshot *snapshot)
{
	profile_destroy(snapshot->recent);
	profile_destroy(snapshot->total);
	g_ptr_array_unref(snapshot->rates);
	g_free(snapshot);
}

bool snapshot_rate(const struct snapshot *snapshot, const struct report_lock *entry, guint age,
		   uint64_t *ns_per_s)
{
	if (age >= snapshot->rates->len)
		return false;

	GHashTable *rates = snapshot->rates->pdata[snapshot->rates->len - 1 - age];

	*ns_per_s = 0;
	for (guint i = 0; i < report_count_parts(entry); i++)
		*ns_per_s += GPOINTER_TO_SIZE(
			g_hash_table_lookup(rates, report_part(entry, i)->info.key));
	return true;
}
