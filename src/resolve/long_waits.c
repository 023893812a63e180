#include "resolve/long_waits.h"

/* Below this, waits have no stack of their own, and are too many to send. */
#define FLOOR_NS 50000

struct long_waits {
	uint32_t count;
	uint64_t least_ns;
	GArray *records;
};

struct long_waits *long_waits_create(uint32_t count)
{
	struct long_waits *waits = g_new(struct long_waits, 1);

	*waits = (struct long_waits){ count, FLOOR_NS,
				      g_array_new(false, false, sizeof(struct long_wait_record)) };
	return waits;
}

void long_waits_destroy(struct long_waits *waits)
{
	g_array_unref(waits->records);
	g_free(waits);
}

uint64_t long_waits_least_ns(const struct long_waits *waits)
{
	return waits->least_ns;
}

static uint64_t length_ns(const struct long_wait_record *record)
{
	return record->header.time_ns - record->begin_ns;
}

static int longest_first(const void *a, const void *b)
{
	return (length_ns(a) < length_ns(b)) - (length_ns(a) > length_ns(b));
}

static void keep_longest(struct long_waits *waits)
{
	if (waits->records->len <= waits->count)
		return;
	g_array_sort(waits->records, longest_first);
	waits->least_ns =
		length_ns(&g_array_index(waits->records, struct long_wait_record, waits->count));
	g_array_set_size(waits->records, waits->count);
}

static struct object *object_of(struct resolver *resolver, const struct long_wait_record *record)
{
	struct wait_facts facts = resolver_facts(resolver, &record->key);
	struct wait_class class;

	return objects_find(resolver->objects, &facts, 0, &class);
}

void long_waits_add(struct long_waits *waits, struct resolver *resolver,
		    const struct long_wait_record *record)
{
	const struct object *object =
		length_ns(record) >= waits->least_ns ? object_of(resolver, record) : NULL;

	/* Waits for work are the longest of all, and would crowd out the rest. */
	if (object && !object->info.idle)
		g_array_append_vals(waits->records, record, 1);
	if (waits->records->len >= 2 * waits->count)
		keep_longest(waits);
}

void long_waits_flush(struct long_waits *waits, struct resolver *resolver, uint64_t start_ns)
{
	keep_longest(waits);
	for (guint i = 0; i < waits->records->len; i++) {
		const struct long_wait_record *record =
			&g_array_index(waits->records, struct long_wait_record, i);
		const struct tally_key *key = &record->key;
		const struct holder *holder = &record->holder;
		struct long_wait wait = {
			.thread = resolver_thread(resolver, key->thread),
			.stack = resolver_stack(resolver, key->stacks.user, key->stacks.kernel),
			.lock = resolver_lock(resolver, object_of(resolver, record)),
			.begin_ns = record->begin_ns - start_ns,
			.wait_ns = length_ns(record),
		};

		if (holder->thread) {
			wait.holder = resolver_thread(resolver, holder->thread);
			wait.holder_stack = resolver_stack(resolver, holder->stacks.user,
							   holder->stacks.kernel);
		}
		if (wait.lock)
			profile_add_long_wait(resolver->profile, &wait);
	}
	g_array_set_size(waits->records, 0);
	waits->least_ns = FLOOR_NS;
}
