/*
 * A thread's own word serves every lock that it waits for, and its waits for work too. So the word
 * does not say which lock a wake released, but the code does: a lock is released near where it is
 * taken.
 *
 * Such a wake is also charged with the whole wait of the thread woken, though the waker may have
 * stood in the same queue for most of it. That part is passed on to all holders, in proportion to
 * the blame that is their own.
 */
#include "resolve/handoffs.h"

/* One thread's blame for one lock; for thread 0, that of all. */
struct share {
	uint64_t blame_ns;
	uint64_t queued_ns;
};

struct handoffs {
	struct resolver *resolver;
	GHashTable *waits;   /* by word: an array of its waits */
	GHashTable *largest; /* by thread and word: the largest hold */
	GHashTable *shares;
};

static void *key_of(uint64_t first, uint64_t second)
{
	return GSIZE_TO_POINTER(hash_mix(hash_mix(0, first), second));
}

static const GPtrArray *waits_on(const struct handoffs *handoffs, uint64_t word)
{
	return g_hash_table_lookup(handoffs->waits, GSIZE_TO_POINTER(word));
}

static void add_wait(struct handoffs *handoffs, struct sum *wait)
{
	void *word = GSIZE_TO_POINTER(wait->tally.key.lock);

	if (!g_hash_table_contains(handoffs->waits, word))
		g_hash_table_insert(handoffs->waits, word, g_ptr_array_new());
	g_ptr_array_add(g_hash_table_lookup(handoffs->waits, word), wait);
}

static const char *site_of(const struct handoffs *handoffs, const struct sum *sum)
{
	const struct raw_stack *stack =
		resolver_raw_stack(handoffs->resolver, sum->tally.key.stacks.user);

	return stack && stack->site ? stack->site : "";
}

/* How many of the leading parts of two names, their packages and classes, are the same. */
static uint32_t kinship(const char *a, const char *b)
{
	uint32_t parts = 0;

	for (; *a && *a == *b; a++, b++)
		parts += *a == '.';
	return parts;
}

/* Of the waits that a wake ended, the one nearest in the code, and then the longest. */
static struct object *released_lock(const struct handoffs *handoffs, const struct sum *hold)
{
	const GPtrArray *waits = waits_on(handoffs, hold->tally.key.lock);
	const struct sum *best = NULL;
	uint32_t best_kinship = 0;

	for (guint i = 0; i < waits->len; i++) {
		const struct sum *wait = waits->pdata[i];
		uint32_t near = kinship(site_of(handoffs, hold), site_of(handoffs, wait));

		if (wait->tally.key.wait.outcome != OUTCOME_SLEPT)
			continue;
		if (!best || near > best_kinship ||
		    (near == best_kinship && wait->tally.ns > best->tally.ns)) {
			best = wait;
			best_kinship = near;
		}
	}
	return best ? best->object : NULL;
}

static struct share *share_of(struct handoffs *handoffs, const struct object *object,
			      uint64_t thread)
{
	void *key = key_of((uintptr_t)object, thread);

	if (!g_hash_table_contains(handoffs->shares, key))
		g_hash_table_insert(handoffs->shares, key, g_new0(struct share, 1));
	return g_hash_table_lookup(handoffs->shares, key);
}

static void place_hold(struct handoffs *handoffs, struct sum *hold)
{
	const struct tally *tally = &hold->tally;
	void *key = key_of(tally->key.thread, tally->key.lock);
	const struct sum *largest = g_hash_table_lookup(handoffs->largest, key);

	hold->object = released_lock(handoffs, hold);
	if (!largest || tally->ns > largest->tally.ns)
		g_hash_table_insert(handoffs->largest, key, hold);
	share_of(handoffs, hold->object, tally->key.thread)->blame_ns += tally->ns;
	share_of(handoffs, hold->object, 0)->blame_ns += tally->ns;
}

/*
 * One lock is several objects if it is taken in several places, such as the one that released it.
 */
static bool was_queued(const struct handoffs *handoffs, const struct sum *activity,
		       const struct sum *hold)
{
	const struct tally_key *key = &activity->tally.key;
	const GPtrArray *waits = waits_on(
		handoffs, key->kind == TALLY_HOLDER_OFFCPU ? key->holder_offcpu.blocked_on : 0);

	for (guint i = 0; waits && i < waits->len; i++) {
		const struct sum *wait = waits->pdata[i];

		if (wait->tally.key.stacks.user == key->stacks.user)
			return wait->object == hold->object ||
			       (wait->object->kind == hold->object->kind &&
				!strcmp(site_of(handoffs, wait), site_of(handoffs, hold)));
	}
	return false;
}

static void place_activity(struct handoffs *handoffs, struct sum *activity)
{
	struct tally *tally = &activity->tally;
	const struct sum *hold =
		g_hash_table_lookup(handoffs->largest, key_of(tally->key.thread, tally->key.lock));

	activity->object = hold ? hold->object : NULL;
	if (!activity->object || !was_queued(handoffs, activity, hold))
		return;
	share_of(handoffs, activity->object, tally->key.thread)->queued_ns += tally->ns;
	share_of(handoffs, activity->object, 0)->queued_ns += tally->ns;
	tally->ns = 0;
}

static double own_fraction(const struct share *share)
{
	if (share->queued_ns >= share->blame_ns)
		return 0;
	return 1 - (double)share->queued_ns / (double)share->blame_ns;
}

static void rescale(struct handoffs *handoffs, struct sum *sum)
{
	struct tally *tally = &sum->tally;
	double of_all = own_fraction(share_of(handoffs, sum->object, 0));
	double of_thread = own_fraction(share_of(handoffs, sum->object, tally->key.thread));
	double growth = of_all > 0 ? 1 / of_all : 0;

	if (tally->key.kind == TALLY_HOLD) {
		tally->hold.unsampled_ns = (uint64_t)((double)tally->hold.unsampled_ns * growth);
		tally->hold.held_ns = (uint64_t)((double)tally->hold.held_ns * of_thread);
		growth *= of_thread;
	}
	tally->ns = (uint64_t)((double)tally->ns * growth);
}

static void visit(struct handoffs *handoffs, const GPtrArray *sums, enum tally_kind kind,
		  void (*step)(struct handoffs *, struct sum *))
{
	for (guint i = 0; i < sums->len; i++) {
		struct sum *sum = sums->pdata[i];

		if (sum->tally.key.kind == kind && waits_on(handoffs, sum->tally.key.lock))
			step(handoffs, sum);
	}
}

void handoffs_correct(const GPtrArray *sums, struct resolver *resolver)
{
	g_autoptr(GHashTable) waits =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	g_autoptr(GHashTable) largest = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) shares = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	struct handoffs handoffs = { resolver, waits, largest, shares };

	for (guint i = 0; i < sums->len; i++) {
		struct sum *sum = sums->pdata[i];

		if (sum->tally.key.kind == TALLY_WAIT && sum->object && sum->object->kind &&
		    sum->object->kind->identity == IDENTITY_PLACE)
			add_wait(&handoffs, sum);
	}
	visit(&handoffs, sums, TALLY_HOLD, place_hold);
	visit(&handoffs, sums, TALLY_HOLDER_OFFCPU, place_activity);
	visit(&handoffs, sums, TALLY_HOLDER_RUNNING, place_activity);
	visit(&handoffs, sums, TALLY_HOLD, rescale);
	visit(&handoffs, sums, TALLY_HOLDER_OFFCPU, rescale);
	visit(&handoffs, sums, TALLY_HOLDER_RUNNING, rescale);
}
