/*
 * Where each waiter sleeps on a word of its own, the call site has to stand for the lock. But one
 * lock is taken in many places. A call that unlocks always unlocks the same lock, or one of the
 * same family, so the places whose waiters it wakes are merged into one queue. Queues form a
 * union-find forest, in which each site that releases is a leaf under the queue that it wakes.
 */
#include "resolve/identity/places.h"

#include "base/each.h"
#include "base/hash.h"
#include "profile/names.h"
#include "resolve/catalog/stacks.h"

/*
 * How many callers tell one place from another. Both numbers are judgements: too few merge
 * different locks into one row for good, while too many split one lock, until a release joins its
 * parts.
 *
 * Two are used where the lock's own frames are known, as the first may be a wrapper that all of a
 * program's locks go through. Where they are not known, they count as callers, so there are two
 * more.
 */
#define SITE_FRAMES 2
#define UNSURE_SITE_FRAMES 4

/* A queue's number must fit in struct place. */
#define QUEUE_NUMBERS (1ULL << 48)

static bool has_caller(const struct raw_stack *stack)
{
	for (size_t i = 0; i < stacks_depth(stack); i++)
		if (!stacks_frames(stack)[i].plumbing)
			return true;
	return false;
}

/*
 * Hashes the stack's first callers. Generated code moves, so it is hashed by its name. A generated
 * frame with no name may be any interpreted function, so it does not count as a caller.
 */
static uint64_t hash_site(uint64_t hash, const struct raw_stack *stack, uint32_t site_frames)
{
	const struct frame *frames = stacks_frames(stack);
	bool skips_plumbing = has_caller(stack);

	for (size_t i = 0, counted = 0; i < stacks_depth(stack) && counted < site_frames; i++) {
		bool is_generated = frame_is_generated(&frames[i]);

		if (frames[i].plumbing && skips_plumbing)
			continue;
		hash = is_generated && frames[i].function
			       ? hash_text(hash, frames[i].function)
			       : hash_mix(hash_text(hash, frames[i].module), frames[i].offset);
		counted += !frames[i].plumbing && (!is_generated || frames[i].function);
	}
	return hash;
}

struct queue *places_queue(const struct places *places, uint64_t queue_id)
{
	struct queue *queue = catalog_queue(places->catalog, queue_id), *parent;

	while (queue && (parent = catalog_queue(places->catalog, queue->parent_id)))
		queue = parent;
	return queue;
}

static uint32_t site_frames_of(const struct lock_kind *kind)
{
	return kind->may_be_lock ? UNSURE_SITE_FRAMES : SITE_FRAMES;
}

static struct queue *find_or_add(const struct places *places, uint64_t hash, uint64_t scope,
				 const struct lock_kind *kind)
{
	uint64_t number = hash % QUEUE_NUMBERS;
	struct queue *queue = places_queue(places, place_queue_id(number));

	if (!queue) {
		queue = catalog_add_queue(places->catalog, place_queue_id(number));
		queue->number = number;
		queue->scope = scope;
		queue->kind = kind;
	}
	return queue;
}

static bool has_asked_locks(const struct places *places)
{
	return places->as_lock && places->as_lock->len;
}

char *places_asked_lock(const struct places *places, const struct raw_stack *stack,
			const struct lock_kind *kind)
{
	size_t depth = stacks_depth(stack);
	g_autofree const struct frame **frames = NULL;

	if (!has_asked_locks(places) || !(kind->idle || kind->may_be_lock))
		return NULL;
	frames = g_new(const struct frame *, depth);
	for (size_t i = 0; i < depth; i++)
		frames[i] = &stacks_frames(stack)[i];
	return name_of_match(places->as_lock, frames, depth, NULL);
}

static uint32_t flags_of(const struct lock_kind *kind, uint32_t wait_flags, bool is_asked_lock)
{
	uint32_t flags = PLACE_KNOWN | kind->place_flags;

	if (wait_has(wait_flags, TRAIT_SLEEP))
		return flags | (is_asked_lock || !kind->idle ? PLACE_SLEEP : 0);
	if (kind->serves_in_order)
		flags |= PLACE_IN_ORDER;
	if (kind->yields_first)
		flags |= PLACE_AFTER_YIELDS;
	if (kind->has_word_pair)
		flags |= PLACE_PAIRED | PLACE_NO_WAKE;
	if (kind->identity == IDENTITY_PLACE || kind->has_own_words || is_asked_lock)
		flags |= PLACE_OWN_WORD;
	return flags | (kind->may_be_lock && !is_asked_lock ? PLACE_UNSURE : 0);
}

static void write_answer(const struct places *places, const struct raw_stack *stack)
{
	const struct queue *queue = places_queue(places, stack->queue_id);
	struct answer_writer answers = places->catalog->answers;

	answers.write_place(answers.context, place_key(stack->entry.id),
			    (struct place){ queue ? queue->number : 0, stack->place_flags });
}

/*
 * Gives the stack its flags and its queue. Only --as-lock needs inlined functions, which are slow.
 */
static void classify(const struct places *places, struct raw_stack *stack, uint32_t wait_flags)
{
	struct raw_stack sketch = stacks_sketch(stack, has_asked_locks(places));
	struct wait_scene scene = { .frames = stacks_frames(&sketch),
				    .depth = stacks_depth(&sketch),
				    .space = stacks_space(stack),
				    .has_call = true,
				    .flags = wait_flags };
	const struct lock_kind *kind = runtimes_refine(sketch.class, &scene).kind;
	g_autofree char *asked = places_asked_lock(places, &sketch, kind);
	uint64_t scope = hash_text(hash_text(stack->entry.process->serial, kind->noun),
				   asked ? "as-lock" : kind->type);
	uint64_t hash = asked ? hash_text(scope, asked)
			: kind->identity == IDENTITY_PROCESS
				? scope
				: hash_site(scope, &sketch, site_frames_of(kind));

	g_array_unref(sketch.frames);
	stack->is_yield = wait_kind(wait_flags) == WAIT_KIND_YIELD;
	stack->place_flags = flags_of(kind, wait_flags, asked);
	if (stack->place_flags & (PLACE_OWN_WORD | PLACE_UNSURE | PLACE_SLEEP | PLACE_AFTER_YIELDS))
		stack->queue_id = find_or_add(places, hash, scope, kind)->entry.id;
}

void places_answer(const struct places *places, struct raw_stack *stack, uint32_t wait_flags)
{
	if (!stack || !stack->entry.process)
		return;
	if (!stack->place_flags || (stack->queue_id && !places_queue(places, stack->queue_id)))
		classify(places, stack, wait_flags);
	write_answer(places, stack);
}

/*
 * The queue that has had more waiting for its lock keeps its identity, so that rows stay the same.
 */
static void merge(const struct places *places, struct queue *a, struct queue *b)
{
	struct queue *root = b->lock.lead_ns > a->lock.lead_ns ? b : a;
	struct queue *absorbed = root == a ? b : a;

	absorbed->parent_id = root->entry.id;
	signs_merge(&root->signs, &absorbed->signs);
	FOR_EACH_VALUE (struct raw_stack, stack, places->catalog->entries[ENTRY_STACK]) {
		if (stack->queue_id == absorbed->entry.id) {
			stack->queue_id = root->entry.id;
			write_answer(places, stack);
		}
	}
}

/*
 * Returns 0 for a stack that is cut inside the lock's own frames, which would stand for every
 * release.
 */
static uint64_t release_site_id(const struct raw_stack *release, const struct queue *woken)
{
	struct raw_stack sketch = stacks_sketch(release, false);
	uint64_t id = has_caller(&sketch)
			      ? hash_site(~woken->scope, &sketch, site_frames_of(woken->kind)) | 1
			      : 0;

	g_array_unref(sketch.frames);
	return id;
}

static void add_release(const struct places *places, const struct raw_stack *release,
			struct queue *woken)
{
	uint64_t site_id = release_site_id(release, woken);
	struct queue *former, *site;

	if (!site_id)
		return;
	site = catalog_queue(places->catalog, site_id);
	former = site ? places_queue(places, site->parent_id) : NULL;
	if (!site)
		site = catalog_add_queue(places->catalog, site_id);
	if (!former)
		site->parent_id = woken->entry.id;
	else if (former != woken)
		merge(places, former, woken);
}

void places_add_handover(const struct places *places, struct raw_stack *stack, uint64_t queue_id)
{
	struct queue *queue = places_queue(places, queue_id);

	if (!queue || !stack)
		return;
	if (!stack->is_yield)
		add_release(places, stack, queue);
	else
		stack->next_queue_id = queue_id;
}
