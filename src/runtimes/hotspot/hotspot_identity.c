/*
 * Few locks have an identity hash, so an object is followed by those who wait for it. An object at
 * a new address is taken for an old one if that has the same name, has no waiters now, and was
 * last seen before a collection, by a witness of the new one. A witness is the same task at the
 * same place or, failing that, any task at that place.
 *
 * A mistake joins two locks that have one name. It never joins two within a list, so it cannot make
 * a deadlock.
 */
#include "runtimes/hotspot/hotspot_identity.h"

#include "runtimes/hotspot/hotspot_vm.h"

#define MOST_IDENTITIES 16384
#define MOST_WITNESSES 65536

struct identity_record {
	uint64_t number;
	uint64_t address;
	const char *noun; /* NULL unless it is a lock */
	uint32_t round;	  /* when it was last seen */
	/*
	 * A collection is counted before it moves anything, so this is from the list before that.
	 */
	uint32_t collections;
};

struct identities identities_create(void)
{
	return (struct identities){ g_hash_table_new_full(NULL, NULL, NULL, g_free),
				    g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL), 0 };
}

void identities_clear(struct identities *identities)
{
	g_hash_table_unref(identities->by_number);
	g_hash_table_unref(identities->by_address);
	g_hash_table_unref(identities->by_witness);
}

static struct identity_record *look_up(GHashTable *table, uint64_t key)
{
	return g_hash_table_lookup(table, GSIZE_TO_POINTER(key));
}

static void file_under(GHashTable *table, uint64_t key, struct identity_record *record)
{
	g_hash_table_insert(table, GSIZE_TO_POINTER(key), record);
}

static gboolean is_stale(void *key, void *record, void *round)
{
	(void)key;
	return ((struct identity_record *)record)->round != GPOINTER_TO_UINT(round);
}

static void forget_stale(struct identities *identities, uint32_t round)
{
	if (g_hash_table_size(identities->by_number) < MOST_IDENTITIES &&
	    g_hash_table_size(identities->by_witness) < MOST_WITNESSES)
		return;
	g_hash_table_remove_all(identities->by_witness);
	g_hash_table_foreach_remove(identities->by_address, is_stale, GUINT_TO_POINTER(round));
	g_hash_table_foreach_remove(identities->by_number, is_stale, GUINT_TO_POINTER(round));
}

/* The steps of recognition, each of which all tasks take before any takes the next. */
enum clue {
	BY_ADDRESS,
	BY_TASK,
	BY_PLACE,
	BY_NOTHING
};

static uint64_t witness_of(const struct task *task, const char *noun, enum clue clue)
{
	const GArray *frames = task->stack ? task->stack->frames : NULL;
	uint64_t hash = hash_mix((uintptr_t)noun, clue == BY_TASK ? task->id : 0);

	/* Stacks and even lines change as methods are compiled, but each name has one copy. */
	for (guint i = 0; frames && i < frames->len; i++) {
		const struct frame *frame = &g_array_index(frames, struct frame, i);

		if (!frame->plumbing)
			return hash_mix(hash, (uintptr_t)frame->function);
	}
	return hash;
}

static struct identity_record *add_record(struct identities *identities, uint64_t address)
{
	struct identity_record *record = g_new0(struct identity_record, 1);

	record->number = address;
	while (look_up(identities->by_number, record->number))
		record->number++;
	file_under(identities->by_number, record->number, record);
	return record;
}

/* `now` is what this list shows of the task's resource. */
static void recognise(struct identities *identities, const struct task *task,
		      struct identity_record now, uint32_t collections, enum clue clue)
{
	struct identity_record *record = look_up(identities->by_address, now.address);

	if (record && record->round == now.round)
		return;
	if (clue == BY_NOTHING) {
		record = add_record(identities, now.address);
	} else if (clue == BY_ADDRESS) {
		if (!record || record->noun != now.noun)
			return;
	} else {
		record = look_up(identities->by_witness, witness_of(task, now.noun, clue));
		if (!record || record->round == now.round || record->collections == collections)
			return;
	}
	if (look_up(identities->by_address, record->address) == record)
		g_hash_table_remove(identities->by_address, GSIZE_TO_POINTER(record->address));
	now.number = record->number;
	*record = now;
	file_under(identities->by_address, now.address, record);
}

void identities_apply(struct identities *identities, struct java_heap *heap, struct task_list *list)
{
	struct hotspot jvm = java_heap_lasting(heap);
	uint32_t collections =
		hotspot_get(&jvm, hotspot_get(&jvm, 0, JAVA_HEAP), JAVA_HEAP_COLLECTIONS);
	struct identity_record now = { .round = heap->round,
				       .collections = identities->collections };

	for (enum clue clue = BY_ADDRESS; clue <= BY_NOTHING; clue++) {
		for (guint i = 0; i < list->tasks->len; i++) {
			const struct task *task = &g_array_index(list->tasks, struct task, i);

			now.address = task->resource;
			now.noun = task->noun;
			if (now.address)
				recognise(identities, task, now, collections, clue);
		}
	}
	for (guint i = 0; i < list->holds->len; i++) {
		struct task_hold *hold = &g_array_index(list->holds, struct task_hold, i);
		const struct identity_record *record =
			look_up(identities->by_address, hold->resource);

		if (record)
			hold->resource = record->number;
	}
	for (guint i = 0; i < list->tasks->len; i++) {
		struct task *task = &g_array_index(list->tasks, struct task, i);
		struct identity_record *record = look_up(identities->by_address, task->resource);

		if (!record)
			continue;
		task->resource = record->number;
		for (enum clue clue = BY_TASK; clue <= BY_PLACE; clue++)
			file_under(identities->by_witness, witness_of(task, record->noun, clue),
				   record);
	}
	identities->collections = collections;
	forget_stale(identities, heap->round);
}
