/*
 * Finds which user lock a wait is for. The runtimes give its kind, and the kind's `identity` says
 * what goes into the key: its word, its place, its process or an announced id. A new lock takes the
 * first name that it can get: from its runtime, from the library call that takes it, or from its
 * variable. One without any is named later, by its largest site.
 */
#include <inttypes.h>

#include "base/each.h"
#include "resolve/identity/objects_private.h"
#include "resolve/catalog/stacks.h"

/*
 * Names the lock after the variable that has its word. DWARF knows where that object begins.
 * Without DWARF, the start that the kind gives is trusted only if it lies in the same symbol as the
 * word.
 */
static void name_by_variable(struct object *object, const struct word *word)
{
	struct space *space = word->entry.process ? word->entry.process->space : NULL;
	struct variable at_word, at_start;

	if (!space || !space_variable(space, word->address, &at_word))
		return;
	if (at_word.address == word->address && object->info.address != word->address &&
	    space_variable(space, object->info.address, &at_start)) {
		if (at_start.symbol == at_word.symbol) {
			g_free(at_word.name);
			at_word = at_start;
		} else {
			g_free(at_start.name);
		}
	}
	object->info.address = at_word.address;
	FOR_EACH_RUNTIME (runtime)
		if (!object->info.name && runtime->lock_name)
			object->info.name = g_strdup(runtime->lock_name(at_word.symbol));
	if (object->info.name) {
		g_free(at_word.name);
		return;
	}
	object->info.name = at_word.name;
	object->info.file = g_strdup(at_word.file);
	object->info.line = at_word.line;
}

static const char *variable_of(struct word *word)
{
	struct variable variable;

	if (!word || !word->entry.process)
		return NULL;
	if (!word->has_sought_symbol &&
	    space_variable(word->entry.process->space, word->address, &variable)) {
		g_free(variable.name);
		word->symbol = g_intern_string(variable.symbol);
	}
	word->has_sought_symbol = true;
	return word->symbol;
}

static struct wait_class refine(struct wait_class class, const struct wait_facts *facts)
{
	struct wait_scene scene = { .frames = stacks_frames(facts->user_stack),
				    .depth = stacks_depth(facts->user_stack),
				    .space = stacks_space(facts->user_stack),
				    .has_call = true,
				    .flags = facts->flags,
				    .variable = variable_of(facts->word),
				    .lock = word_announced(facts->word) };

	if (facts->word && facts->word->unmasked)
		return (struct wait_class){ .kind = facts->word->unmasked };
	return runtimes_refine(class, &scene);
}

/* A wait for a user lock, on its way to its object. */
struct user_wait {
	const struct wait_facts *facts;
	const struct lock_kind *kind;
	const struct process *process; /* or NULL */
	const struct queue *queue;     /* or NULL */
	const char *site;	       /* or NULL */
	uint64_t address;	       /* of the lock; 0 if it has no word */
};

static char *key_in_process(const struct user_wait *wait, const char *within)
{
	return g_strdup_printf("user:%s:%s:%" PRIu64 ":%s", wait->kind->type, wait->kind->noun,
			       wait->process ? wait->process->serial : 0, within);
}

static char *key_by_word(const struct user_wait *wait)
{
	const struct word *word = wait->facts->word;
	/* Libraries may take turns at one address. */
	g_autofree char *within =
		word->entry.process
			? g_strdup_printf("%" PRIx64 ":%p", wait->address,
					  (void *)space_data_module(word->entry.process->space,
								    wait->address))
			: g_strdup_printf("%" PRIx64, word->entry.id);

	return key_in_process(wait, within);
}

/* Waits that are known to be for work are not worth telling apart by more than their function. */
static char *key_by_place(const struct user_wait *wait, bool is_work)
{
	g_autofree char *number =
		wait->queue && !is_work ? g_strdup_printf("#%" PRIx64, wait->queue->number) : NULL;

	return key_in_process(wait, number ? number : wait->site ? wait->site : "");
}

/*
 * Whether the word tells this lock from others. It does not if threads queue at this place while
 * the word has only one waiter at a time, as then it is the thread's own.
 */
static bool is_known_by_word(const struct objects *objects, const struct user_wait *wait)
{
	const struct wait_facts *facts = wait->facts;
	const struct object *shared;
	g_autofree char *key = NULL;

	if (!facts->word || wait->kind->identity != IDENTITY_WORD)
		return false;
	if (!wait->kind->may_be_lock || !wait->queue || facts->flags & WAIT_CROWDED ||
	    !signs_show_queue(&wait->queue->signs))
		return true;
	key = key_by_word(wait);
	shared = g_hash_table_lookup(objects->by_key, key);
	return shared && shared->is_crowded;
}

static void add_mappings(struct object *object, const struct word *word, uint64_t offset)
{
	if (!word->mappings || (object->mappings && object->mappings->len >= word->mappings->len))
		return;
	g_clear_pointer(&object->mappings, g_array_unref);
	object->mappings = g_array_copy(word->mappings);
	FOR_EACH (struct lock_mapping, mapping, object->mappings)
		mapping->address -= offset;
}

static struct object *add_user_lock(struct objects *objects, const char *key,
				    const struct user_wait *wait)
{
	const struct lock_kind *kind = wait->kind;
	struct lock_info info = {
		.name = kind->identity == IDENTITY_PROCESS ? g_strdup(kind->noun) : NULL,
		.type = kind->type,
		.idle = kind->idle || kind->may_be_lock,
		.pid = wait->process ? wait->process->pid : 0,
	};
	const char *class = kind->is_named_by_class ? wait->facts->word->name : NULL;
	struct object *object = objects_add(objects, key, info, class ? class : kind->noun);

	object->kind = kind;
	object->is_judged = kind->may_be_lock;
	return object;
}

/* --as-lock names it by its type, as the analysis does for a recording. */
static struct object *find_asked_lock(struct objects *objects, const struct user_wait *wait)
{
	g_autofree char *place = key_by_place(wait, false);
	g_autofree char *key = g_strconcat("as-lock:", place, NULL);
	struct object *object = g_hash_table_lookup(objects->by_key, key);
	struct lock_info info = { .type = wait->kind->type,
				  .pid = wait->process ? wait->process->pid : 0 };

	if (!object) {
		object = objects_add(objects, key, info, info.type);
		object->kind = &kind_sleep;
	}
	return object;
}

static char *key_of(const struct user_wait *wait, bool is_by_word)
{
	const struct lock_kind *kind = wait->kind;

	if (is_by_word)
		return key_by_word(wait);
	if (kind->identity == IDENTITY_ANNOUNCED && wait->facts->word)
		return g_strdup_printf("user:%s:%" PRIx64, kind->type, wait->facts->word->first_id);
	if (kind->identity == IDENTITY_PROCESS)
		return key_in_process(wait, "");
	return key_by_place(wait, kind->idle && !kind->may_be_lock);
}

/* libc's own names for its locks say nothing, but the function that takes one can be avoided. */
static char *name_by_library_call(const struct user_wait *wait)
{
	const struct raw_stack *stack = wait->facts->user_stack;
	const struct word *word = wait->facts->word;
	struct space *space = word->entry.process ? word->entry.process->space : NULL;
	const char *module = space ? space_data_module_name(space, word->address) : NULL;
	char *name = NULL;

	FOR_EACH_RUNTIME (runtime)
		if (!name && runtime->name_inner_lock)
			name = runtime->name_inner_lock(wait->kind, module, stacks_frames(stack),
							stacks_depth(stack));
	return name;
}

static struct object *find_own_lock(struct objects *objects, const struct user_wait *wait)
{
	const struct word *word = wait->facts->word;
	bool is_by_word = is_known_by_word(objects, wait);
	g_autofree char *key = key_of(wait, is_by_word);
	struct object *object = g_hash_table_lookup(objects->by_key, key);

	if (!object) {
		struct announced_lock announced = word_announced(word);

		object = add_user_lock(objects, key, wait);
		object->info.address = is_by_word ? wait->address : 0;
		if (!object->info.name && word && !word->class)
			object->info.name = g_strdup(word->name);
		if (!object->info.name && wait->kind->name)
			object->info.name = wait->kind->name(&announced);
		if (!object->info.name && is_by_word)
			object->info.name = name_by_library_call(wait);
		if (!object->info.name && is_by_word)
			name_by_variable(object, word);
	}
	object->is_crowded |= !!(wait->facts->flags & WAIT_CROWDED);
	if (is_by_word)
		add_mappings(object, word, word->address - wait->address);
	return object;
}

/* The yields before a sleep are part of the wait for that lock. Returns it, if it is known. */
static struct object *join_later_sleep(const struct objects *objects, struct user_wait *wait)
{
	struct queue *queue = places_queue(objects->places, wait->facts->user_stack->next_queue_id);

	if (queue && queue->kind->identity == IDENTITY_WORD)
		return queue->lock.object;
	if (queue) {
		wait->queue = queue;
		wait->kind = queue->kind;
	}
	return NULL;
}

struct object *objects_find_user_lock(struct objects *objects, const struct wait_facts *facts,
				      uint64_t wait_ns, struct wait_class *class)
{
	struct raw_stack *stack = facts->user_stack;
	const struct word *word = facts->word;
	struct user_wait wait = { .facts = facts };
	g_autofree char *asked = NULL;
	struct object *object;
	struct queue *queue;

	*class = refine(*class, facts);
	if (stack && !facts->is_sample && !stack->place_flags)
		places_answer(objects->places, stack, facts->flags);
	wait.queue = queue = stack ? places_queue(objects->places, stack->queue_id) : NULL;
	wait.kind = class->kind;
	object = stack && stack->next_queue_id ? join_later_sleep(objects, &wait) : NULL;
	if (object)
		return object;
	wait.process = word ? word->entry.process : stack ? stack->entry.process : NULL;
	if (word) {
		struct word_use use = { word->address, word->value, class->access == ACCESS_WRITE,
					wait.process ? wait.process->space : NULL };

		wait.address = wait.kind->object ? wait.kind->object(use) : word->address;
	}
	asked = stack ? places_asked_lock(objects->places, stack, wait.kind) : NULL;
	if (facts->flags & WAIT_UNCLASSIFIED && !asked && wait.kind->idle)
		return NULL;
	wait.site = asked ? asked : stack ? stack->site : NULL;
	object = asked ? find_asked_lock(objects, &wait) : find_own_lock(objects, &wait);
	objects_count_site(object, wait.site, wait_ns);
	if (queue && (facts->flags & (WAIT_BY_PLACE | WAIT_FOR_OBJECT) || !queue->lock.object))
		objects_vote(&queue->lock, object, wait_ns);
	return object;
}

struct object *objects_find_held_lock(struct objects *objects, const struct wait_facts *facts,
				      const struct lock_kind *kind, uint64_t time_ns)
{
	struct word *word = facts->word;
	struct user_wait wait = { facts, kind, word->entry.process, .address = word->address };
	const struct raw_stack *stack = facts->user_stack;
	struct object *object = word->lock.object;

	/* Only a wait shows that a mutex inherits priority. */
	if (!object || !object->kind || strcmp(object->kind->noun, kind->noun) != 0)
		object = find_own_lock(objects, &wait);
	if (!word->lock.object)
		word->lock.object = object;
	/* A stack that was cut at once shows only the locking function. */
	if (stack && stack->addresses->len > 1)
		objects_count_site(object, stack->site, time_ns);
	return object;
}
