/*
 * A slice's waits are summed by their labels into increments. The largest are added first, each to
 * its series if it has one or can get one, and otherwise to its layer's unlisted time.
 */
#include "watch/series_table.h"

#include <math.h>

#include "analysis/group/keys.h"
#include "base/each.h"
#include "output/export/prometheus.h"
#include "profile/names.h"

/*
 * The thresholds for giving a series to another lock. They are judgements that trade how soon a
 * newly hot lock appears against how many series Prometheus sees come and go.
 */

/* A series' heat is a moving average with this time constant. */
#define COOLING_NS 60e9
/* A lock must be this many times as hot as the coldest to take its place. */
#define HOTTER_BY 2
/* There is at most one eviction for this much traced time. */
#define NS_PER_EVICTION 1000000000
/* An hour of evictions at the highest rate. */
#define RETIREMENTS_KEPT 3600

static void free_series(void *data)
{
	struct lock_series *series = data;

	g_free(series->labels);
	g_free(series);
}

static GHashTable *table_create(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_series);
}

struct series_table *series_table_create(uint32_t limit, enum series_subject subject)
{
	struct series_table *series_table = g_new0(struct series_table, 1);

	series_table->limit = limit;
	series_table->subject = subject;
	series_table->listed = table_create();
	series_table->retired = table_create();
	return series_table;
}

void series_table_destroy(struct series_table *series_table)
{
	g_queue_clear(&series_table->retirements);
	g_hash_table_unref(series_table->listed);
	g_hash_table_unref(series_table->retired);
	g_free(series_table);
}

static struct lock_series *find_or_add(GHashTable *table, const char *labels, enum layer layer)
{
	struct lock_series *series = g_hash_table_lookup(table, labels);

	if (!series) {
		series = g_new0(struct lock_series, 1);
		series->labels = g_strdup(labels);
		series->layer = layer;
		g_hash_table_insert(table, series->labels, series);
	}
	return series;
}

/* An element of an array may be the only contended one in a slice, and is still of its family. */
static char *family_name(const struct report_lock *entry)
{
	struct lock family = { .info.name = entry->family ? entry->family->name
							  : entry->lock->info.name };
	g_autofree char *name = name_of_lock(&family);

	return keys_array_name(name);
}

static void add_service(GString *labels, const struct thread *thread)
{
	struct service service = service_of(thread->cgroup, thread->pod);

	if (*service.unit)
		prometheus_label(labels, "unit", service.unit);
	if (*service.container)
		prometheus_label(labels, "container", service.container);
	if (*service.pod)
		prometheus_label(labels, "pod", service.pod);
}

static void add_lock(GHashTable *increments, const struct report_lock *entry,
		     enum series_subject subject)
{
	bool by_family = subject == SERIES_OF_FAMILIES;
	const struct lock *lock = entry->lock;
	g_autofree char *name = by_family ? family_name(entry) : name_of_lock(lock);
	g_autoptr(GString) labels = g_string_new(NULL);

	if (subject == SERIES_OF_BLOCKED) {
		prometheus_label(labels, "kind", lock->info.type);
		prometheus_label(labels, "name", name);
	} else {
		prometheus_label(labels, "layer", layer_names[lock->info.layer]);
		prometheus_label(labels, "type", lock->info.type);
		prometheus_label(labels, by_family ? "family" : "lock", name);
	}

	size_t common_length = labels->len;

	FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
		const char *process = row->thread ? row->thread->process : NULL;

		prometheus_label(g_string_truncate(labels, common_length), "process",
				 process ? process : "");
		if (row->thread && row->thread->cgroup)
			add_service(labels, row->thread);

		struct lock_series *increment =
			find_or_add(increments, labels->str, lock->info.layer);

		increment->wait_ns += row->stats.wait_ns;
		increment->estimated_ns += MIN(row->stats.estimated_ns, row->stats.wait_ns);
		increment->contended += row->stats.contended;
		increment->inferred |= lock->info.inferred;
	}
}

/* Returns the coldest, or NULL if there is none. */
static struct lock_series *find_coldest(const struct series_table *series_table)
{
	struct lock_series *coldest = NULL;

	FOR_EACH_VALUE (struct lock_series, series, series_table->listed)
		if (!coldest || series->heat < coldest->heat)
			coldest = series;
	return coldest;
}

static void move(struct lock_series *series, GHashTable *from, GHashTable *to)
{
	g_hash_table_steal(from, series->labels);
	g_hash_table_insert(to, series->labels, series);
}

static bool make_room(struct series_table *series_table, double heat)
{
	if (g_hash_table_size(series_table->listed) < series_table->limit)
		return true;

	struct lock_series *coldest =
		series_table->credit_ns >= NS_PER_EVICTION ? find_coldest(series_table) : NULL;

	if (!coldest || heat <= HOTTER_BY * coldest->heat)
		return false;
	series_table->credit_ns -= NS_PER_EVICTION;
	series_table->evictions++;
	move(coldest, series_table->listed, series_table->retired);
	g_queue_push_tail(&series_table->retirements, coldest->labels);
	if (series_table->retirements.length > RETIREMENTS_KEPT)
		g_hash_table_remove(series_table->retired,
				    g_queue_pop_head(&series_table->retirements));
	return true;
}

static struct lock_series *admit(struct series_table *series_table,
				 const struct lock_series *increment, double heat)
{
	if (!make_room(series_table, heat))
		return NULL;

	struct lock_series *series = g_hash_table_lookup(series_table->retired, increment->labels);

	if (series) {
		g_queue_remove(&series_table->retirements, series->labels);
		move(series, series_table->retired, series_table->listed);
	} else {
		series = find_or_add(series_table->listed, increment->labels, increment->layer);
	}
	series->heat = heat;
	return series;
}

static void update_heat(struct series_table *series_table, GHashTable *increments,
			uint64_t duration_ns)
{
	double kept = exp(-(double)duration_ns / COOLING_NS);

	FOR_EACH_VALUE (struct lock_series, series, series_table->listed) {
		const struct lock_series *increment =
			g_hash_table_lookup(increments, series->labels);

		series->heat *= kept;
		if (increment)
			series->heat +=
				(1 - kept) * (double)increment->wait_ns / (double)duration_ns;
	}
}

static int largest_first(const void *left, const void *right)
{
	const struct lock_series *a = left, *b = right;

	return descending(a->wait_ns, b->wait_ns);
}

void series_table_add(struct series_table *series_table, const struct report *report)
{
	uint64_t duration_ns = MAX(report->profile->duration_ns, 1);
	g_autoptr(GHashTable) increments = table_create();
	const GPtrArray *entries =
		series_table->subject == SERIES_OF_BLOCKED ? report->blocked : report->locks;

	FOR_EACH_POINTER (const struct report_lock, entry, entries)
		add_lock(increments, entry, series_table->subject);
	update_heat(series_table, increments, duration_ns);
	series_table->credit_ns = MIN(series_table->credit_ns, NS_PER_EVICTION - 1) + duration_ns;

	g_autoptr(GList) ranked = g_list_sort(g_hash_table_get_values(increments), largest_first);

	for (const GList *link = ranked; link; link = link->next) {
		const struct lock_series *increment = link->data;
		struct lock_series *series =
			g_hash_table_lookup(series_table->listed, increment->labels);

		if (!series)
			series = admit(series_table, increment,
				       (double)increment->wait_ns / (double)duration_ns);
		if (!series) {
			series_table->unlisted_ns[increment->layer] += increment->wait_ns;
			continue;
		}
		series->wait_ns += increment->wait_ns;
		series->estimated_ns += increment->estimated_ns;
		series->contended += increment->contended;
		series->inferred = increment->inferred;
	}
}
