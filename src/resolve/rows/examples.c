/*
 * Keeps the examples, and an index of them by site and by lock. Each has a weight, which falls as
 * newer ones come, so that they follow a service whose work changes.
 */
#include "resolve/rows/examples_private.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/each.h"

#define MOST_EXAMPLES 20000
/*
 * Each sample is compared with all those of its site. Sleeps that go on tell little, and thousands
 * of idle threads must not crowd out the rest with them.
 */
#define MOST_AT_SITE 2048
#define MOST_UNFINISHED_AT_SITE 128
/* This much time under the hooks halves the weight of all that was learned before. */
#define HALVING_NS 1e9
/* An example that has not been seen again for this long is dropped. */
#define LIFETIME_NS (60ULL * NS_PER_S)

static void destroy_group(void *group)
{
	g_ptr_array_unref(((struct group *)group)->members);
	g_free(group);
}

struct examples *examples_create(struct catalog *catalog)
{
	struct examples *examples = g_new0(struct examples, 1);

	examples->catalog = catalog;
	examples->all = tally_set_create();
	examples->words = by_id_create();
	examples->groups = g_hash_table_new_full(g_int64_hash, g_int64_equal, destroy_group, NULL);
	return examples;
}

void examples_destroy(struct examples *examples)
{
	g_hash_table_unref(examples->groups);
	g_hash_table_unref(examples->words);
	g_hash_table_unref(examples->all);
	g_free(examples);
}

static struct group *group_of(struct examples *examples, uint64_t id)
{
	struct group *group = by_id_get(examples->groups, id, sizeof(*group));

	if (!group->members)
		*group = (struct group){ id, g_ptr_array_new(), .draw = g_random_double() };
	return group;
}

bool examples_has_told_lock(struct catalog *catalog, const struct tally_key *key)
{
	const struct word *word = catalog_word(catalog, key->lock);

	return key->kind != TALLY_WAIT || wait_kind(key->wait.flags) != WAIT_KIND_FUTEX ||
	       key->wait.flags & WAIT_FOR_OBJECT || (word && word->hint > HINT_SHARED);
}

uint64_t examples_pool_of(struct catalog *catalog, uint64_t thread_id)
{
	const struct known_thread *thread = catalog_thread(catalog, thread_id);
	uint64_t hash = 1;

	if (!thread)
		return thread_id;
	for (const char *at = thread->record.comm; *at && !g_ascii_isdigit(*at); at++)
		hash = hash_mix(hash, *at);
	return hash;
}

static const struct stack_words *count_word(struct examples *examples, const struct tally_key *key)
{
	struct stack_words *words = by_id_get(examples->words, key->stacks.user, sizeof(*words));

	for (int i = 0; i < FAMILY_WORDS; i++) {
		if (!words->ids[i])
			words->ids[i] = key->lock;
		if (words->ids[i] == key->lock)
			break;
	}
	return words;
}

static void join_groups(struct examples *examples, struct example *example)
{
	const struct tally_key *key = &example->tally.key;
	uint32_t site = site_in(key);

	if (key->kind == TALLY_WAIT)
		example->words = count_word(examples, key);
	if (site) {
		struct group *group = group_of(examples, site);

		example->pool = examples_pool_of(examples->catalog, key->thread);
		example->has_told_lock = examples_has_told_lock(examples->catalog, key);
		if (example->has_told_lock && example->object)
			group->told = example->object;
		g_ptr_array_add(group->members, example);
	}
	if (example->object)
		g_ptr_array_add(group_of(examples, GPOINTER_TO_SIZE(example->object))->members,
				example);
}

static gboolean is_outdated(void *example, G_GNUC_UNUSED void *same, void *examples)
{
	return ((struct examples *)examples)->clock.traced_ns >
	       ((struct example *)example)->learned_ns + LIFETIME_NS;
}

void examples_begin(struct examples *examples, struct trace_clock clock)
{
	double unhooked_ns = clock.unhooked_ns - examples->clock.unhooked_ns;
	double hooked_ns =
		MAX(0, (double)clock.traced_ns - examples->clock.traced_ns - unhooked_ns);
	double factor = exp2(-hooked_ns / HALVING_NS);
	bool is_due = clock.traced_ns / (LIFETIME_NS / 8) !=
		      examples->clock.traced_ns / (LIFETIME_NS / 8);

	examples->clock = clock;
	examples->hooked_ns = examples->hooked_ns * factor + hooked_ns;
	examples->unhooked_ns = unhooked_ns;
	FOR_EACH_VALUE (struct example, example, examples->all)
		example->weight *= factor;
	if (!is_due || !g_hash_table_foreach_remove(examples->all, is_outdated, examples))
		return;
	g_hash_table_remove_all(examples->groups);
	g_hash_table_remove_all(examples->words);
	FOR_EACH_VALUE (struct example, example, examples->all)
		join_groups(examples, example);
}

struct tally examples_scale(struct tally tally, double factor)
{
	tally.count = round_fairly(tally.count * factor);
	tally.ns *= factor;
	if (tally.key.kind == TALLY_WAIT) {
		tally.wait.wakeup_ns *= factor;
	} else if (tally.key.kind == TALLY_HOLD) {
		tally.hold.held_ns *= factor;
		tally.hold.unsampled_ns *= factor;
	} else if (tally.key.kind == TALLY_OFFCPU) {
		tally.offcpu.runqueue_ns *= factor;
	}
	return tally;
}

static bool has_room_for(const struct examples *examples, const struct tally_key *key)
{
	uint64_t site = site_in(key);
	const struct group *group = g_hash_table_lookup(examples->groups, &site);
	bool is_unfinished = key->kind == TALLY_WAIT && !tally_is_whole(key);

	return g_hash_table_size(examples->all) < MOST_EXAMPLES &&
	       (!group ||
		group->members->len < (is_unfinished ? MOST_UNFINISHED_AT_SITE : MOST_AT_SITE));
}

void examples_learn(struct examples *examples, const struct tally *tally, struct object *object)
{
	struct example *example;
	struct tally fresh = *tally;

	if (tally->key.kind == TALLY_WAIT)
		fresh.key.wait.signs = 0;
	example = g_hash_table_lookup(examples->all, &fresh.key);
	if (example) {
		example->tally = examples_scale(example->tally, example->weight);
		tally_merge(&example->tally, &fresh);
	} else if (fresh.count && has_room_for(examples, &fresh.key)) {
		example = g_new(struct example, 1);
		*example = (struct example){ fresh, .object = object };
		g_hash_table_add(examples->all, example);
		join_groups(examples, example);
	} else {
		return;
	}
	example->weight = 1;
	example->learned_ns = examples->clock.traced_ns;
}

void examples_keep_ids(const struct examples *examples)
{
	struct catalog *catalog = examples->catalog;

	FOR_EACH_VALUE (const struct example, example, examples->all) {
		const struct tally_key *key = &example->tally.key;

		catalog_thread(catalog, key->thread);
		catalog_stack(catalog, key->stacks.user);
		catalog_stack(catalog, key->stacks.kernel);
		if (!catalog_word(catalog, key->lock))
			catalog_queue(catalog, key->lock);
		if (example->object)
			objects_keep(example->object);
	}
}
