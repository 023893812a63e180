/*
 * Explains a sample by the examples of its site that are most like it. The sample is cut into a few
 * equal parts, and each part draws one example, by their weights. The draws step through the
 * weights by the golden ratio, so that shares come out right after few of them.
 *
 * Two functions may wait at one site, as those of one depth do that call the same wrapper. So an
 * example of another word gives its callers only if it is of a family of locks.
 */
#include <math.h>

#include "base/each.h"
#include "resolve/catalog/stacks.h"
#include "resolve/rows/examples_private.h"

#define MOST_DRAWS 32
#define GOLDEN_STEP 0.6180339887498949

/*
 * Whether the sampler, had it seen the example's sleep, would have taken it for the sample's kind.
 */
static bool is_alike(const struct tally_key *example, const struct tally_key *sample)
{
	const uint32_t kernel_details = WAIT_MUTEX | WAIT_READ | WAIT_WRITE | WAIT_RT | WAIT_PERCPU;
	uint32_t flags = example->wait.flags;

	if (example->kind != sample->kind || sample->kind == TALLY_OFFCPU)
		return example->kind == sample->kind &&
		       example->offcpu.state == sample->offcpu.state;
	if (wait_has(flags, TRAIT_KERNEL))
		return wait_kind(flags) == wait_kind(sample->wait.flags) &&
		       !((flags ^ sample->wait.flags) & kernel_details);
	if (!wait_has(flags, TRAIT_SLEEP))
		return wait_kind(flags) == wait_kind(sample->wait.flags);
	return wait_has(sample->wait.flags, TRAIT_SLEEP) &&
	       !wait_has(sample->wait.flags, TRAIT_KERNEL);
}

enum likeness {
	UNLIKE,
	SAME_KIND, /* it shows what kind of wait the sample is, and not its callers */
	SAME_SITE,
	SAME_THREAD,
	SAME_LOCK,
};

/* What a sample is compared by. */
struct question {
	const struct tally_key *key;
	const struct raw_stack *own_stack; /* or NULL */
	uint64_t pool;
	const struct object *told; /* see struct group */
};

static bool has_caller_of(const struct raw_stack *stack, const struct raw_stack *own)
{
	return stack && stack->class.kind == own->class.kind && !g_strcmp0(stack->site, own->site);
}

static enum likeness likeness_of(struct catalog *catalog, const struct example *example,
				 const struct question *question)
{
	const struct tally_key *key = &example->tally.key, *sample = question->key;
	bool is_told = example->has_told_lock;

	if (!is_alike(key, sample) ||
	    (question->own_stack &&
	     !has_caller_of(catalog_stack(catalog, key->stacks.user), question->own_stack)))
		return UNLIKE;
	/* Such an example is of a wait that ended before its runtime could be read. */
	if (!is_told && question->told && example->object &&
	    !strcmp(example->object->info.type, question->told->info.type))
		return UNLIKE;
	/* A task's site is its lock. */
	if ((sample->lock && key->lock == sample->lock) ||
	    (key->kind == TALLY_WAIT && wait_kind(key->wait.flags) == WAIT_KIND_GOROUTINE))
		return SAME_LOCK;
	if (!is_told && !example->words->ids[FAMILY_WORDS - 1])
		return SAME_KIND;
	if (key->thread == sample->thread)
		return SAME_THREAD;
	if (example->pool == question->pool)
		return SAME_SITE;
	/*
	 * Of another pool's examples, only the registers and the kernel's stack vouch for anything.
	 */
	return !is_told || (key->kind == TALLY_WAIT && wait_has(key->wait.flags, TRAIT_KERNEL))
		       ? SAME_KIND
		       : UNLIKE;
}

/*
 * Returns how many of the example's waits the sampler would have seen at as many ticks as the
 * sample's. That is all those whose length is the sample's, and none that are a gap longer or
 * shorter.
 */
static double weight_for(const struct example *example, const struct tally *sample)
{
	const struct tally *tally = &example->tally;
	double gap_ns = basis_of(&sample->key) >= BASIS_BRIEF ? mean_ns(sample) : TICK_PERIOD_NS;

	if (basis_of(&tally->key) != BASIS_HOOKS || basis_of(&sample->key) == BASIS_ADOPTED ||
	    !tally_is_whole(&tally->key) || is_yielding(&tally->key))
		return 0;
	return example->weight * tally->count *
	       MAX(0, 1 - fabs(mean_ns(tally) - mean_ns(sample)) / gap_ns);
}

struct candidate {
	const struct example *example;
	double end; /* the sum of the weights up to and with its own */
};

struct choice {
	GArray *candidates;
	double total;
	enum likeness likeness;
	bool fits_length; /* else the examples give only stacks and locks, and no counts */
};

static void weigh(struct choice *choice, const struct tally *sample)
{
	choice->total = 0;
	FOR_EACH (struct candidate, candidate, choice->candidates) {
		const struct example *example = candidate->example;

		choice->total += choice->fits_length ? weight_for(example, sample)
						     : example->tally.ns * example->weight;
		candidate->end = choice->total;
	}
}

/* Finds the examples that are most like the sample. The caller unrefs the array. */
static struct choice choose(struct examples *examples, const struct group *group,
			    const struct tally *sample)
{
	struct choice choice = { g_array_new(false, false, sizeof(struct candidate)), 0, SAME_KIND,
				 true };
	struct catalog *catalog = examples->catalog;
	struct question question = { &sample->key, catalog_stack(catalog, sample->key.stacks.user),
				     examples_pool_of(catalog, sample->key.thread), group->told };

	FOR_EACH_POINTER (const struct example, example, group->members) {
		enum likeness likeness = likeness_of(catalog, example, &question);

		if (likeness > choice.likeness)
			g_array_set_size(choice.candidates, 0);
		if (likeness >= choice.likeness) {
			choice.likeness = likeness;
			g_array_append_vals(choice.candidates, &(struct candidate){ example, 0 },
					    1);
		}
	}
	weigh(&choice, sample);
	choice.fits_length = choice.total > 0 && choice.likeness > SAME_KIND;
	if (!choice.fits_length)
		weigh(&choice, sample);
	return choice;
}

static const struct example *draw(struct group *group, const struct choice *choice)
{
	const struct candidate *candidate = &g_array_index(choice->candidates, struct candidate, 0);

	group->draw = fmod(group->draw + GOLDEN_STEP, 1);
	while (candidate->end <= group->draw * choice->total && candidate->end < choice->total)
		candidate++;
	return candidate->example;
}

static void place_like(struct examples *examples, struct tally_key *key,
		       const struct tally_key *example, enum likeness likeness)
{
	const struct raw_stack *stack = catalog_stack(examples->catalog, example->stacks.user);

	key->stacks = example->stacks;
	if (likeness == SAME_KIND && stack)
		key->stacks.user = stacks_cut_callers(examples->catalog, stack)->entry.id;
	if (key->kind != TALLY_WAIT) {
		key->offcpu.waker = example->offcpu.waker;
		return;
	}
	if (!key->lock || (!examples_has_told_lock(examples->catalog, key) &&
			   examples_has_told_lock(examples->catalog, example)))
		key->lock = example->lock;
	key->wait.flags = example->wait.flags;
}

/*
 * Makes one part of the sample. An example of a fitting length tells its length better than ticks
 * can.
 */
static struct tally part_like(struct examples *examples, const struct tally *sample,
			      const struct tally *example, const struct choice *choice,
			      uint32_t parts)
{
	bool is_brief = basis_of(&sample->key) >= BASIS_BRIEF;
	struct tally part = examples_scale(*sample, 1.0 / parts);
	struct wait_key *key = &part.key.wait;

	place_like(examples, &part.key, &example->key, choice->likeness);
	if (is_brief && choice->fits_length)
		part.count = round_fairly(part.ns / MIN(mean_ns(example), mean_ns(sample)));
	if (part.key.kind != TALLY_WAIT)
		return part;
	if (!choice->fits_length) {
		key->flags |= is_brief ? WAIT_SCALED : 0;
		return part;
	}
	if (key->outcome == OUTCOME_SLEPT)
		key->outcome = example->key.wait.outcome;
	key->bucket = example->key.wait.bucket;
	key->is_continued = example->key.wait.is_continued;
	key->from_bucket = example->key.wait.from_bucket;
	part.wait.longest_ns = example->wait.longest_ns;
	return part;
}

/* An idle example of another word says too little: the next word there may be a lock's. */
static void send_verdict(struct examples *examples, const struct tally_key *sample,
			 const struct choice *choice)
{
	struct answer_writer answers = examples->catalog->answers;
	bool is_futex = wait_kind(sample->wait.flags) == WAIT_KIND_FUTEX;
	enum sleep_verdict verdict = SLEEP_IDLE;

	FOR_EACH (const struct candidate, candidate, choice->candidates) {
		const struct example *example = candidate->example;

		if (choice->likeness == SAME_KIND)
			return;
		if (example->object && !example->object->info.idle)
			verdict = SLEEP_FOR_LOCK;
		else if (verdict == SLEEP_IDLE && choice->likeness != SAME_LOCK &&
			 !example->has_told_lock)
			verdict = SLEEP_UNKNOWN;
	}
	answers.write_verdict(answers.context,
			      sleep_key(sample->wait.site, is_futex ? sample->lock : 0), verdict);
}

bool examples_explain(struct examples *examples, const struct tally *sample, bool is_final,
		      struct tally_sink sink)
{
	uint64_t site = site_in(&sample->key);
	struct group *group = g_hash_table_lookup(examples->groups, &site);
	struct choice choice = group ? choose(examples, group, sample) : (struct choice){ 0 };
	bool is_explained = choice.total > 0 && (is_final || choice.likeness > SAME_KIND);
	uint32_t parts = is_explained ? MIN(sample->count, MOST_DRAWS) : 0;

	for (uint32_t i = 0; i < parts; i++) {
		struct tally part =
			part_like(examples, sample, &draw(group, &choice)->tally, &choice, parts);

		sink.add(sink.context, &part);
	}
	if (parts && sample->key.kind == TALLY_WAIT)
		send_verdict(examples, &sample->key, &choice);
	g_clear_pointer(&choice.candidates, g_array_unref);
	return parts;
}

void examples_place(struct examples *examples, struct tally_key *key)
{
	struct tally sample = { *key, .count = 1, .ns = LONG_SLEEP_NS };
	bool has_stack = !examples_are_needed(examples->catalog, key);
	uint64_t site = site_in(key);
	struct group *group = g_hash_table_lookup(examples->groups, &site);
	const struct tally_key *example;
	struct choice choice;

	if (!group || key->kind != TALLY_WAIT || key->wait.basis == BASIS_HOOKS ||
	    (has_stack && (!group->told || examples_has_told_lock(examples->catalog, key))))
		return;
	choice = choose(examples, group, &sample);
	example = choice.total > 0 ? &draw(group, &choice)->tally.key : NULL;
	if (example && (!has_stack || examples_has_told_lock(examples->catalog, example)))
		place_like(examples, key, example, choice.likeness);
	if (has_stack)
		key->stacks = sample.key.stacks;
	g_array_unref(choice.candidates);
}
