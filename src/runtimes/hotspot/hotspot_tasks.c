/*
 * A list is made in steps. The platform threads show which virtual threads are mounted, and the
 * JDK's containers have the rest. Each one's state, stack and parkBlocker give its wait. Then the
 * holders of what they wait for are added.
 */
#include "runtimes/hotspot/hotspot_tasks.h"

#include "profile/traits.h"
#include "runtimes/hotspot/hotspot_containers.h"
#include "runtimes/hotspot/hotspot_holders.h"
#include "runtimes/hotspot/hotspot_vm.h"

#define MOST_FAILURES 3

/* Adds the threads of one bin, and those that they have forked. Returns how many those are. */
static uint64_t add_bin(struct reading *reading, uint64_t bin, bool *is_settled)
{
	g_autoptr(GArray) bins = java_new_list();
	g_autoptr(GArray) nodes = java_new_list();
	guint next = 0;

	g_array_append_val(bins, bin);
	for (guint i = 0;
	     i < bins->len && bins->len <= MOST_VIRTUAL_THREADS && next < MOST_VIRTUAL_THREADS;
	     i++) {
		*is_settled &= java_list_nodes(reading->heap, java_item(bins, i), nodes);
		for (; next < nodes->len; next++) {
			uint64_t thread =
				java_follow(reading->heap, java_item(nodes, next), JAVA_NODE_KEY);

			if (reading_add_thread(reading, thread, false))
				containers_list_scope_bins(reading->heap, thread, bins);
		}
	}
	if (bins->len > MOST_VIRTUAL_THREADS || reading->threads->len >= MOST_VIRTUAL_THREADS)
		space_warn_of_gap(
			reading->list->space, GAP_UNSEEN,
			"some of the thousands of virtual threads that others have forked "
			"in a StructuredTaskScope. " SEE_DUMP);
	return nodes->len;
}

/* Returns false if a container is growing, so that some of its threads are elsewhere. */
static bool add_contained(struct reading *reading, GArray *bins)
{
	struct task_list *list = reading->list;
	uint64_t count = 0;
	bool is_settled = true;

	containers_list_bins(&reading->reader->statics, reading->heap, bins);
	for (guint i = 0; i < bins->len; i++)
		if (task_list_includes(list, i, bins->len))
			count += add_bin(reading, java_item(bins, i), &is_settled);
	/* So far, these have counted bins. */
	if (list->looked_at && count) {
		list->count = list->count * count / list->looked_at;
		list->looked_at = count;
	}
	return is_settled;
}

/* The mounted threads come first, as they soon leave the carriers on which they have been seen. */
static bool add_threads(struct reading *reading)
{
	struct task_list *list = reading->list;
	g_autoptr(GArray) bins = java_new_list();
	bool is_settled;
	guint mounted;

	for (guint i = 0; i < reading->platform->len; i++) {
		uint64_t current = reading_current_thread(reading, java_item(reading->platform, i));

		if (reading_is_virtual(reading, current))
			reading_add_thread(reading, current, false);
		else
			containers_list_scope_bins(reading->heap, current, bins);
	}
	mounted = list->tasks->len;
	is_settled = add_contained(reading, bins);
	/* They are in every list, so they are no part of a sample. */
	for (guint i = 0; list->looked_at < list->count && i < mounted; i++)
		g_array_index(list->tasks, struct task, i).is_extra = true;
	return is_settled;
}

static bool read_list(struct virtual_reader *reader, struct task_list *list)
{
	struct reading reading = reading_create(reader, list);
	bool is_settled = add_threads(&reading);

	holders_add(&reading);
	identities_apply(&reader->identities, &reader->heap, list);
	reading_clear(&reading);
	return is_settled;
}

static bool is_readable(struct virtual_reader *reader, struct space *space)
{
	if (!java_statics_are_in_use(&reader->statics, &reader->heap))
		return false;
	/* It mends a reference only when that is used, so many lead to old copies of threads. */
	if (reader->has_zgc) {
		space_warn_of_gap(space, GAP_UNSEEN,
				  "what virtual threads wait for, with ZGC. " SEE_DUMP);
		return false;
	}
	if (!java_statics_update(&reader->statics, &reader->heap)) {
		if (++reader->failures == MOST_FAILURES)
			space_warn_of_gap(space, GAP_UNSEEN,
					  "what this JDK's virtual threads wait for. " SEE_DUMP);
		return false;
	}
	reader->failures = 0;
	if (!containers_have_all(&reader->statics, &reader->heap))
		space_warn_of_gap(space, GAP_UNSEEN,
				  "what virtual threads outside an executor wait for. Run java "
				  "without -Djdk.trackAllThreads=false.");
	return true;
}

static bool list_tasks(void *state, struct task_list *list)
{
	struct virtual_reader *reader = state;
	bool is_listed;

	if (hotspot_of(list->space) != reader->heap.jvm)
		return false;
	java_heap_begin(&reader->heap, list->memory);
	is_listed = is_readable(reader, list->space) && read_list(reader, list);
	java_heap_end(&reader->heap);
	return is_listed;
}

static void *open_reader(struct space *space)
{
	struct hotspot *jvm = hotspot_of(space);
	struct virtual_reader *reader;

	if (!jvm || jvm->version < FIRST_WITH_VIRTUAL_THREADS)
		return NULL;
	reader = g_new0(struct virtual_reader, 1);
	reader->has_zgc = hotspot_flag(jvm, "UseZGC", false);
	reader->heap = java_heap_create(jvm);
	reader->walker = chunk_walker_create(&reader->heap);
	reader->identities = identities_create();
	return reader;
}

static void close_reader(void *state)
{
	struct virtual_reader *reader = state;

	identities_clear(&reader->identities);
	chunk_walker_clear(&reader->walker);
	java_heap_clear(&reader->heap);
	g_free(reader);
}

const struct task_reader hotspot_task_reader = { TASKS_VIRTUAL, open_reader, close_reader,
						 list_tasks };
