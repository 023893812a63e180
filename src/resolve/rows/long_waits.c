/*
 * Waits are gathered until there are twice as many as were asked for, and then the shorter half is
 * dropped. The longest of those becomes the bar for later ones, which the kernel side is told too.
 * Each wait gets its holders as it arrives, while the holds of its time are still remembered.
 */
#include "resolve/rows/long_waits.h"

#include "base/arithmetic.h"
#include "base/each.h"

/* Below this, waits have no stack of their own, and are too many to send. */
#define FLOOR_NS 50000
/* At least this many of the longest waits with no stack are put aside for the slice's end. */
#define MOST_UNPLACED 256

struct kept_wait {
	struct long_wait_record record;
	struct {
		struct holder holder;
		uint64_t held_ns;
	} holders[WAIT_HOLDERS + 1]; /* the longest first; the last is room for a newcomer */
};

struct long_waits {
	uint32_t count;
	uint64_t least_ns;
	uint64_t min_wait_ns; /* 0 unless every wait that passes it is needed, for its blame */
	GArray *kept;
	GArray *unplaced; /* records: a later burst may show that these are for locks */
	struct holds *holds;
	struct tallies *tallies;
};

struct long_waits *long_waits_create(uint32_t count, uint64_t min_wait_ns, struct tallies *tallies)
{
	struct long_waits *waits = g_new(struct long_waits, 1);

	*waits = (struct long_waits){ .count = count,
				      .least_ns = FLOOR_NS,
				      .min_wait_ns = tallies_charges(tallies) ? min_wait_ns : 0,
				      .kept = g_array_new(false, false, sizeof(struct kept_wait)),
				      .unplaced = g_array_new(false, false,
							      sizeof(struct long_wait_record)),
				      .holds = holds_create(),
				      .tallies = tallies };
	return waits;
}

void long_waits_destroy(struct long_waits *waits)
{
	holds_destroy(waits->holds);
	g_array_unref(waits->kept);
	g_array_unref(waits->unplaced);
	g_free(waits);
}

uint64_t long_waits_least_ns(const struct long_waits *waits)
{
	return waits->min_wait_ns ? waits->min_wait_ns : waits->least_ns;
}

static struct kept_wait *kept_at(const struct long_waits *waits, guint index)
{
	return &g_array_index(waits->kept, struct kept_wait, index);
}

static uint64_t length_ns(const struct long_wait_record *record)
{
	return record->header.time_ns - record->begin_ns;
}

static int longest_first(const void *a, const void *b)
{
	return descending(length_ns(a), length_ns(b));
}

static void keep_longest(struct long_waits *waits)
{
	if (waits->kept->len <= waits->count)
		return;
	g_array_sort(waits->kept, longest_first);
	waits->least_ns = length_ns(&kept_at(waits, waits->count)->record);
	g_array_set_size(waits->kept, waits->count);
}

void long_waits_add_hold(struct long_waits *waits, const struct long_hold_record *record)
{
	holds_add(waits->holds, record);
	if (waits->min_wait_ns)
		charges_add_hold(tallies_charges(waits->tallies), record);
}

/* An acquisition comes again after each of its sleeps, and its holders are charged only once. */
static void charge_holders(struct long_waits *waits, const struct long_wait_record *record)
{
	bool has_counted = record->sleep_begin_ns - record->begin_ns >= waits->min_wait_ns;
	uint64_t from_ns = has_counted ? record->sleep_begin_ns : record->begin_ns;
	uint64_t to_ns = MAX(record->header.time_ns, from_ns);
	g_autoptr(GArray) holders = holds_between(waits->holds, record->blame_id, from_ns, to_ns);

	charges_add_wait(tallies_charges(waits->tallies), record->blame_id, to_ns - from_ns,
			 holders);
	/* A hold that was booked in an earlier slice needs a row in this one, to be scaled up. */
	FOR_EACH (const struct held, held, holders)
		tallies_add(waits->tallies, &(struct tally){ .key = held->key, .ns = 1 });
}

static void add_holder(struct kept_wait *wait, const struct holder *holder, uint64_t held_ns)
{
	int at = WAIT_HOLDERS;

	for (; at && wait->holders[at - 1].held_ns < held_ns; at--)
		wait->holders[at] = wait->holders[at - 1];
	wait->holders[at].holder = *holder;
	wait->holders[at].held_ns = held_ns;
}

/*
 * An acquisition is sent again after each of its sleeps, and the later record replaces the earlier.
 */
static void drop_earlier_sleeps(struct long_waits *waits, const struct long_wait_record *record)
{
	for (guint i = waits->kept->len; record->sleep_begin_ns > record->begin_ns && i--;) {
		const struct long_wait_record *other = &kept_at(waits, i)->record;

		if (other->key.thread == record->key.thread &&
		    other->blame_id == record->blame_id &&
		    other->header.time_ns > record->begin_ns &&
		    other->header.time_ns <= record->sleep_begin_ns) {
			g_array_remove_index_fast(waits->kept, i);
			return;
		}
	}
}

static void keep(struct long_waits *waits, const struct long_wait_record *record)
{
	g_autoptr(GArray) holders = holds_between(waits->holds, record->blame_id, record->begin_ns,
						  record->header.time_ns);
	struct kept_wait wait = { .record = *record };

	for (guint i = 0; i < MIN(holders->len, WAIT_HOLDERS); i++) {
		const struct held *held = &g_array_index(holders, struct held, i);

		add_holder(&wait, &(struct holder){ held->key.thread, held->key.stacks }, held->ns);
	}
	drop_earlier_sleeps(waits, record);
	g_array_append_val(waits->kept, wait);
	if (waits->kept->len >= 2 * waits->count)
		keep_longest(waits);
}

/* Waits for work are the longest of all, and would crowd out the rest. */
static bool is_for_lock(struct resolver *resolver, const struct long_wait_record *record)
{
	const struct object *object = resolver_object_of_wait(resolver, &record->key);

	return object && !object->info.idle;
}

static void put_aside(struct long_waits *waits, const struct long_wait_record *record)
{
	g_array_append_val(waits->unplaced, *record);
	if (waits->unplaced->len < 2 * MOST_UNPLACED)
		return;
	g_array_sort(waits->unplaced, longest_first);
	g_array_set_size(waits->unplaced, MOST_UNPLACED);
}

void long_waits_add(struct long_waits *waits, struct resolver *resolver,
		    const struct long_wait_record *record)
{
	if (waits->min_wait_ns)
		charge_holders(waits, record);
	if (!waits->count || length_ns(record) < waits->least_ns)
		return;
	if (is_for_lock(resolver, record))
		keep(waits, record);
	else if (!record->key.stacks.user && record->key.wait.basis != BASIS_HOOKS)
		put_aside(waits, record);
}

void long_waits_add_owner(struct long_waits *waits, uint64_t blame_id, const struct holder *owner,
			  uint64_t since_ns)
{
	FOR_EACH (struct kept_wait, wait, waits->kept) {
		uint64_t from_ns = MAX(since_ns, wait->record.begin_ns);

		if (wait->record.blame_id == blame_id && from_ns < wait->record.header.time_ns)
			add_holder(wait, owner, wait->record.header.time_ns - from_ns);
	}
}

void long_waits_flush(struct long_waits *waits, struct resolver *resolver,
		      struct examples *examples, uint64_t start_ns)
{
	FOR_EACH (struct long_wait_record, record, waits->unplaced) {
		examples_place(examples, &record->key);
		if (is_for_lock(resolver, record))
			keep(waits, record);
	}
	g_array_set_size(waits->unplaced, 0);
	keep_longest(waits);
	/* The examples of a wait's own time are learnt only now. */
	FOR_EACH (struct kept_wait, kept, waits->kept)
		if (!kept->record.key.stacks.user)
			examples_place(examples, &kept->record.key);
	FOR_EACH (const struct kept_wait, kept, waits->kept) {
		const struct tally_key *key = &kept->record.key;
		struct long_wait wait = {
			.thread = resolver_thread(resolver, key->thread),
			.stack = resolver_stack(resolver, key->stacks.user, key->stacks.kernel),
			.lock = resolver_lock(resolver, resolver_object_of_wait(resolver, key)),
			.begin_ns = MAX(kept->record.begin_ns, start_ns) - start_ns,
			.wait_ns = length_ns(&kept->record),
		};

		for (int h = 0; h < WAIT_HOLDERS && kept->holders[h].held_ns; h++) {
			const struct holder *holder = &kept->holders[h].holder;

			wait.holders[h] = (struct wait_holder){
				resolver_thread(resolver, holder->thread),
				resolver_stack(resolver, holder->stacks.user,
					       holder->stacks.kernel),
				kept->holders[h].held_ns,
			};
		}
		if (wait.lock)
			profile_add_long_wait(resolver->profile, &wait);
	}
	g_array_set_size(waits->kept, 0);
	waits->least_ns = FLOOR_NS;
}
