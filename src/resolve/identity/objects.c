/*
 * Objects are kept under a text key, which kernel_objects.c or user_objects.c makes. Holds and
 * unclear waits give only a word, so each word votes for the object that most of its waiting was
 * for. An object whose kind may or may not be a lock is judged anew with each wait that it is
 * shown.
 */
#include "resolve/identity/objects.h"

#include "resolve/identity/objects_private.h"

static void destroy_object(void *data)
{
	struct object *object = data;

	g_free((char *)object->info.key);
	g_free((char *)object->info.name);
	g_free((char *)object->info.file);
	g_free(object->noun);
	g_clear_pointer(&object->mappings, g_array_unref);
	g_clear_pointer(&object->site_ns, g_hash_table_unref);
	g_free(object);
}

struct objects *objects_create(const struct kernel_symbols *kernel_symbols,
			       const struct places *places)
{
	struct objects *objects = g_new0(struct objects, 1);

	objects->kernel_symbols = kernel_symbols;
	objects->places = places;
	objects->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, destroy_object);
	objects->by_kernel_site = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	return objects;
}

void objects_destroy(struct objects *objects)
{
	g_hash_table_unref(objects->by_kernel_site);
	g_hash_table_unref(objects->by_key);
	g_free(objects);
}

void objects_vote(struct vote *vote, struct object *object, uint64_t wait_ns)
{
	if (vote->object == object) {
		vote->lead_ns += wait_ns;
	} else if (wait_ns >= vote->lead_ns) {
		vote->object = object;
		vote->lead_ns = wait_ns - vote->lead_ns;
	} else {
		vote->lead_ns -= wait_ns;
	}
}

void objects_count_site(struct object *object, const char *site, uint64_t wait_ns)
{
	if (object->info.name || !site)
		return;
	if (!object->site_ns)
		object->site_ns = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	wait_ns += GPOINTER_TO_SIZE(g_hash_table_lookup(object->site_ns, site));
	g_hash_table_insert(object->site_ns, g_strdup(site), GSIZE_TO_POINTER(wait_ns));
}

const struct lock_info *objects_name(struct object *object)
{
	const char *best = NULL;
	GHashTableIter iterator;
	size_t most_ns = 0;
	void *site, *time;

	if (object->info.name)
		return &object->info;
	if (object->site_ns)
		g_hash_table_iter_init(&iterator, object->site_ns);
	while (object->site_ns && g_hash_table_iter_next(&iterator, &site, &time)) {
		if (GPOINTER_TO_SIZE(time) >= most_ns) {
			most_ns = GPOINTER_TO_SIZE(time);
			best = site;
		}
	}
	object->info.name =
		best ? g_strconcat(object->noun, " in ", best, NULL) : g_strdup(object->noun);
	g_clear_pointer(&object->site_ns, g_hash_table_unref);
	return &object->info;
}

struct object *objects_add(struct objects *objects, const char *key, struct lock_info info,
			   const char *noun)
{
	struct object *object = g_new0(struct object, 1);

	object->info = info;
	object->info.key = g_strdup(key);
	object->noun = g_strdup(noun);
	g_hash_table_insert(objects->by_key, (void *)object->info.key, object);
	return object;
}

enum clarity objects_clarity(const struct wait_facts *facts)
{
	const struct raw_stack *stack = facts->user_stack;

	if (wait_has(facts->flags, TRAIT_KERNEL))
		return facts->is_sample ? UNCLEAR : CLEAR;
	if (!stack || stack->next_queue_id ||
	    (!stack->is_whole && stack->class.kind == &kind_futex))
		return UNCLEAR;
	return stack->class.kind->may_be_lock && !(facts->flags & WAIT_CROWDED)
		       ? CLEAR_UNLESS_SHARED
		       : CLEAR;
}

struct object *objects_find(struct objects *objects, const struct wait_facts *facts,
			    uint64_t wait_ns, struct wait_class *class)
{
	static const struct wait_class unknown = { .kind = &kind_futex };
	bool is_placed_sleep = wait_has(facts->flags, TRAIT_SLEEP) && facts->user_stack;
	struct word *word = facts->word;
	struct object *object;

	*class = facts->user_stack ? facts->user_stack->class : unknown;
	if (wait_has(facts->flags, TRAIT_KERNEL)) {
		*class = (struct wait_class){ .access = facts->flags & WAIT_READ ? ACCESS_READ
							: facts->flags & WAIT_WRITE
								? ACCESS_WRITE
								: ACCESS_EXCLUSIVE };
		object = objects_find_kernel_lock(objects, facts, wait_ns);
	} else if ((!word && !is_placed_sleep) ||
		   (facts->is_sample && class->kind != &kind_spinlock)) {
		return NULL;
	} else if (word && word->lock.object && objects_clarity(facts) == UNCLEAR) {
		return word->lock.object;
	} else {
		object = objects_find_user_lock(objects, facts, wait_ns, class);
	}
	if (word && object)
		objects_vote(&word->lock, object, wait_ns);
	return object;
}

void objects_observe_place(struct objects *objects, const struct wait_facts *facts,
			   const struct tally *wait)
{
	struct raw_stack *stack = facts->user_stack;
	struct queue *queue;

	if (!stack->place_flags)
		places_answer(objects->places, stack, facts->flags);
	queue = places_queue(objects->places, stack->queue_id);
	if (queue)
		signs_add(&queue->signs, wait);
}

/* Decides from its signs so far whether the object is a lock, or idle. */
static void judge(struct object *object)
{
	const struct signs *signs = &object->signs;
	bool has_word = object->info.address;
	/* A thread's own word is only a part of a queue, and says nothing of the whole. */
	bool is_queue = (object->is_crowded || !has_word) && signs_show_queue(signs);
	bool is_one_word = has_word || object->kind->identity == IDENTITY_ANNOUNCED;
	bool is_lock_word = is_one_word && signs_show_lock_word(signs, object->kind);

	object->info.inferred = (is_queue || is_lock_word) && !signs_show_followers(signs);
	object->info.idle = !object->info.inferred;
}

void objects_observe(struct object *object, const struct tally *wait)
{
	if (!object->is_judged)
		return;
	signs_add(&object->signs, wait);
	judge(object);
}

void objects_observe_reading_holder(struct object *object, uint64_t blame_ns)
{
	if (!object->is_judged)
		return;
	object->signs.holder_reading_ns += blame_ns;
	judge(object);
}

void objects_keep(struct object *object)
{
	object->is_kept = true;
}

/* Also clears the mark, ready for the next sweep. */
static gboolean is_dropped(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *unused)
{
	struct object *object = value;
	bool is_kept = object->is_kept;

	object->is_kept = false;
	return !is_kept;
}

static gboolean loses_leader(G_GNUC_UNUSED void *site, void *vote, G_GNUC_UNUSED void *unused)
{
	((struct vote *)vote)->lead_ns = 0;
	return !((struct vote *)vote)->object->is_kept;
}

void objects_sweep(struct objects *objects)
{
	g_hash_table_foreach_remove(objects->by_kernel_site, loses_leader, NULL);
	g_hash_table_foreach_remove(objects->by_key, is_dropped, NULL);
}
