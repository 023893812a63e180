#include "resolve/objects.h"

#include <inttypes.h>

#include "resolve/stacks.h"

struct objects {
	const struct kernel_symbols *kernel_symbols;
	const struct places *places;
	GHashTable *by_key;
	GHashTable *by_kernel_site; /* the largest kernel lock of a type, in a process, at a site */
};

struct leader {
	struct object *object;
	uint64_t lead_ns;
};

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

/* A weighted majority vote: what has more than half of the time ends in the lead. */
static void vote(struct object **leader, uint64_t *lead_ns, struct object *object, uint64_t wait_ns)
{
	if (*leader == object) {
		*lead_ns += wait_ns;
	} else if (wait_ns >= *lead_ns) {
		*leader = object;
		*lead_ns = wait_ns - *lead_ns;
	} else {
		*lead_ns -= wait_ns;
	}
}

static void count_site(struct object *object, const char *site, uint64_t wait_ns)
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

static struct object *add_object(struct objects *objects, const char *key, struct lock_info info,
				 const char *noun)
{
	struct object *object = g_new0(struct object, 1);

	object->info = info;
	object->info.key = g_strdup(key);
	object->noun = g_strdup(noun);
	g_hash_table_insert(objects->by_key, (void *)object->info.key, object);
	return object;
}

static char *kernel_lock_name(const struct objects *objects, const struct wait_facts *facts)
{
	static const char *const hinted[] = {
		[HINT_MMAP_LOCK] = "mmap_lock", [HINT_PAGE_TABLE_LOCK] = "page_table_lock",
		[HINT_SIGLOCK] = "siglock",	[HINT_FILE_LOCK] = "files->file_lock",
		[HINT_INODE] = "inode lock",	[HINT_POSITION] = "position lock",
		[HINT_FOLIO] = "folio lock",	[HINT_OTHER_FOLIO] = "folio lock",
		[HINT_JOURNAL] = "journal",
	};
	const struct word *word = facts->word;
	struct kernel_symbol symbol;

	if (word && word->hint < G_N_ELEMENTS(hinted) && hinted[word->hint])
		return word->file_name
			       ? g_strconcat(hinted[word->hint], " of ", word->file_name, NULL)
			       : g_strdup(hinted[word->hint]);
	if (word && kernel_symbols_find(objects->kernel_symbols, word->address, &symbol) &&
	    !symbol.is_code)
		return word->address == symbol.start
			       ? g_strdup(symbol.name)
			       : g_strdup_printf("%s+%#" PRIx64, symbol.name,
						 word->address - symbol.start);
	return g_strdup(kernel_frames_lock_name(stacks_frames(facts->kernel_stack),
						stacks_depth(facts->kernel_stack)));
}

/* A sample of spinning has no address: it joins the lock that is most waited for at its site. */
static struct object *find_kernel_lock(struct objects *objects, const struct wait_facts *facts,
				       uint64_t wait_ns)
{
	const char *site = facts->kernel_stack ? facts->kernel_stack->site : NULL;
	const char *type = kernel_lock_type(facts->flags);
	uint64_t address = facts->word ? facts->word->address : 0;
	g_autofree char *site_key =
		g_strdup_printf("kernel:%s:%u:%s", type, facts->pid, site ? site : "");
	g_autofree char *key =
		address ? g_strdup_printf("kernel:%s:%" PRIx64, type,
					  facts->flags & WAIT_ASLEEP ? facts->word->entry.id
								     : address)
			: g_strdup(site_key);
	struct leader *leader = g_hash_table_lookup(objects->by_kernel_site, site_key);
	struct object *object = g_hash_table_lookup(objects->by_key, key);

	if (facts->is_sample && leader)
		return leader->object;
	if (!object)
		object = add_object(objects, key,
				    (struct lock_info){ .type = type,
							.layer = kernel_lock_layer(facts->flags),
							.address = address },
				    type);
	/* Only some of the places that take a well-known lock give it away. */
	if (!object->info.name)
		object->info.name = kernel_lock_name(objects, facts);
	if (address && !leader) {
		leader = g_new0(struct leader, 1);
		g_hash_table_insert(objects->by_kernel_site, g_steal_pointer(&site_key), leader);
	}
	if (address)
		vote(&leader->object, &leader->lead_ns, object, wait_ns);
	count_site(object, site, wait_ns);
	return object;
}

/* DWARF knows where the object begins. Without it, trust the layout only within one symbol. */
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
	object->info.name = g_strdup(runtimes_lock_name(at_word.symbol));
	if (object->info.name) {
		g_free(at_word.name);
		return;
	}
	object->info.name = at_word.name;
	object->info.file = g_strdup(at_word.file);
	object->info.line = at_word.line;
}

static const char *variable_of(const struct word *word)
{
	struct variable variable;

	if (!word || !word->entry.process ||
	    !space_variable(word->entry.process->space, word->address, &variable))
		return NULL;
	g_free(variable.name);
	return variable.symbol;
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

/* Words that have one waiter at a time, at a place where threads queue, are the threads' own. */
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
	for (guint i = 0; i < object->mappings->len; i++)
		g_array_index(object->mappings, struct lock_mapping, i).address -= offset;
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
	struct object *object = add_object(objects, key, info, kind->noun);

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
		object = add_object(objects, key, info, info.type);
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
		return g_strdup_printf("user:%s:%" PRIx64, kind->type, wait->facts->word->entry.id);
	if (kind->identity == IDENTITY_PROCESS)
		return key_in_process(wait, "");
	return key_by_place(wait, kind->idle && !kind->may_be_lock);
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
		if (!object->info.name && word)
			object->info.name = g_strdup(word->name);
		if (!object->info.name && wait->kind->name)
			object->info.name = wait->kind->name(&announced);
		if (!object->info.name && is_by_word)
			name_by_variable(object, word);
	}
	object->is_crowded |= !!(wait->facts->flags & WAIT_CROWDED);
	if (is_by_word)
		add_mappings(object, word, word->address - wait->address);
	return object;
}

/* The yields before a sleep are part of the wait for that lock. */
static void join_later_sleep(const struct objects *objects, struct user_wait *wait)
{
	struct queue *queue = places_queue(objects->places, wait->facts->user_stack->next_queue_id);

	if (queue) {
		wait->queue = queue;
		wait->kind = queue->kind;
	}
}

static struct object *find_user_lock(struct objects *objects, const struct wait_facts *facts,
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
	if (stack && stack->next_queue_id)
		join_later_sleep(objects, &wait);
	wait.process = word ? word->entry.process : stack ? stack->entry.process : NULL;
	if (word) {
		struct word_use use = { word->address, word->value, class->access == ACCESS_WRITE };

		wait.address = wait.kind->object ? wait.kind->object(use) : word->address;
	}
	asked = stack ? places_asked_lock(objects->places, stack, wait.kind) : NULL;
	if (facts->flags & WAIT_IN_QUESTION && !asked && wait.kind->idle)
		return NULL;
	wait.site = asked ? asked : stack ? stack->site : NULL;
	object = asked ? find_asked_lock(objects, &wait) : find_own_lock(objects, &wait);
	count_site(object, wait.site, wait_ns);
	if (queue && (facts->flags & WAIT_BY_PLACE || !queue->object))
		vote(&queue->object, &queue->object_lead_ns, object, wait_ns);
	return object;
}

enum clarity objects_clarity(const struct wait_facts *facts)
{
	const struct raw_stack *stack = facts->user_stack;

	if (facts->flags & WAIT_KERNEL)
		return facts->is_sample ? UNCLEAR : CLEAR;
	if (!stack || (!stack->is_whole && stack->class.kind == &kind_futex))
		return UNCLEAR;
	return stack->class.kind->may_be_lock && !(facts->flags & WAIT_CROWDED)
		       ? CLEAR_UNLESS_SHARED
		       : CLEAR;
}

struct object *objects_find(struct objects *objects, const struct wait_facts *facts,
			    uint64_t wait_ns, struct wait_class *class)
{
	static const struct wait_class unknown = { .kind = &kind_futex };
	bool is_placed_sleep = facts->flags & WAIT_ASLEEP && facts->user_stack;
	struct word *word = facts->word;
	struct object *object;

	*class = facts->user_stack ? facts->user_stack->class : unknown;
	if (facts->flags & WAIT_KERNEL) {
		*class = (struct wait_class){ .access = facts->flags & WAIT_READ ? ACCESS_READ
							: facts->flags & WAIT_WRITE
								? ACCESS_WRITE
								: ACCESS_EXCLUSIVE };
		object = find_kernel_lock(objects, facts, wait_ns);
	} else if ((!word && !is_placed_sleep) ||
		   (facts->is_sample && class->kind != &kind_spinlock)) {
		return NULL;
	} else if (word && word->object && objects_clarity(facts) == UNCLEAR) {
		return word->object;
	} else {
		object = find_user_lock(objects, facts, wait_ns, class);
	}
	if (word && object)
		vote(&word->object, &word->object_lead_ns, object, wait_ns);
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

static gboolean is_dropped(void *key, void *value, void *unused)
{
	struct object *object = value;
	bool is_kept = object->is_kept;

	(void)key, (void)unused;
	object->is_kept = false;
	return !is_kept;
}

void objects_sweep(struct objects *objects)
{
	g_hash_table_remove_all(objects->by_kernel_site);
	g_hash_table_foreach_remove(objects->by_key, is_dropped, NULL);
}
