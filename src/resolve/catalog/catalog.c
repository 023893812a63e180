/*
 * There is one hash table for each kind of entry. Each entry counts the sweeps since it was last
 * looked up, and counts as a user of its process, so that the mappings that name it stay too.
 */
#include "resolve/catalog/catalog.h"

#include "base/each.h"
#include "runtimes/vm.h"
#include "target/status.h"

/* Short-lived processes may use one shared lock without end. */
#define MAX_MAPPINGS 1024
#define NORMAL_PRIORITY 120

struct known_script {
	struct entry entry;
	struct script script;
};

static void destroy_entry(void *data)
{
	struct entry *entry = data;

	if (entry->process)
		entry->process->users--;
	g_free(entry);
}

static void destroy_thread(void *thread)
{
	g_free(((struct known_thread *)thread)->name);
	destroy_entry(thread);
}

static void destroy_word(void *data)
{
	struct word *word = data;

	g_free(word->file_name);
	g_free(word->name);
	g_clear_pointer(&word->mappings, g_array_unref);
	destroy_entry(word);
}

static void destroy_stack(void *data)
{
	struct raw_stack *stack = data;

	g_array_unref(stack->addresses);
	g_clear_pointer(&stack->frames, g_array_unref);
	g_free(stack->site);
	destroy_entry(stack);
}

struct catalog *catalog_create(struct processes *processes, struct answer_writer answers,
			       uint32_t max_frames)
{
	const GDestroyNotify destroy[ENTRY_KIND_COUNT] = {
		[ENTRY_THREAD] = destroy_thread, [ENTRY_WORD] = destroy_word,
		[ENTRY_STACK] = destroy_stack,	 [ENTRY_WAKER] = destroy_entry,
		[ENTRY_QUEUE] = destroy_entry,	 [ENTRY_SCRIPT] = destroy_entry,
	};
	struct catalog *catalog = g_new0(struct catalog, 1);

	catalog->processes = processes;
	catalog->answers = answers;
	catalog->max_frames = max_frames;
	for (int kind = 0; kind < ENTRY_KIND_COUNT; kind++)
		catalog->entries[kind] =
			g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, destroy[kind]);
	return catalog;
}

void catalog_destroy(struct catalog *catalog)
{
	for (int kind = 0; catalog && kind < ENTRY_KIND_COUNT; kind++)
		g_hash_table_unref(catalog->entries[kind]);
	g_free(catalog);
}

static void *find(struct catalog *catalog, enum entry_kind kind, uint64_t id)
{
	struct entry *entry = id ? g_hash_table_lookup(catalog->entries[kind], &id) : NULL;

	if (entry)
		entry->unused_for = 0;
	return entry;
}

struct known_thread *catalog_thread(struct catalog *catalog, uint64_t id)
{
	return find(catalog, ENTRY_THREAD, id);
}

struct word *catalog_word(struct catalog *catalog, uint64_t id)
{
	return find(catalog, ENTRY_WORD, id);
}

struct announced_lock word_announced(const struct word *word)
{
	const struct process *process = word ? word->entry.process : NULL;

	if (!word)
		return (struct announced_lock){ 0 };
	return (struct announced_lock){ .address = word->address,
					.value = word->value,
					.hint = word->hint,
					.class = word->class,
					.file_name = word->file_name,
					.name = word->name,
					.pid = process ? process->pid : 0,
					.space = process ? process->space : NULL };
}

struct raw_stack *catalog_stack(struct catalog *catalog, uint64_t id)
{
	return find(catalog, ENTRY_STACK, id);
}

struct known_waker *catalog_waker(struct catalog *catalog, uint64_t id)
{
	return find(catalog, ENTRY_WAKER, id);
}

void catalog_sweep(struct catalog *catalog, void (*keep)(struct object *object))
{
	GHashTableIter iterator;
	void *value;

	for (int kind = 0; kind < ENTRY_KIND_COUNT; kind++) {
		g_hash_table_iter_init(&iterator, catalog->entries[kind]);
		while (g_hash_table_iter_next(&iterator, NULL, &value)) {
			if (++((struct entry *)value)->unused_for >= CATALOG_SWEEPS)
				g_hash_table_iter_remove(&iterator);
			else if (kind == ENTRY_WORD && ((struct word *)value)->lock.object)
				keep(((struct word *)value)->lock.object);
			else if (kind == ENTRY_QUEUE && ((struct queue *)value)->lock.object)
				keep(((struct queue *)value)->lock.object);
		}
	}
}

static void *add(struct catalog *catalog, enum entry_kind kind, size_t size_bytes, uint64_t id,
		 struct process *process)
{
	struct entry *entry = g_malloc0(size_bytes);

	entry->id = id;
	entry->process = process;
	if (process)
		process->users++;
	g_hash_table_replace(catalog->entries[kind], &entry->id, entry);
	return entry;
}

struct queue *catalog_queue(struct catalog *catalog, uint64_t id)
{
	return find(catalog, ENTRY_QUEUE, id);
}

struct queue *catalog_add_queue(struct catalog *catalog, uint64_t id)
{
	return add(catalog, ENTRY_QUEUE, sizeof(struct queue), id, NULL);
}

struct word *catalog_word_under(struct catalog *catalog, uint64_t id, uint64_t stack_id)
{
	const struct raw_stack *stack = catalog_stack(catalog, stack_id);
	struct word *word = catalog_word(catalog, id), *other;
	struct process *first = word ? word->entry.process : NULL;
	struct process *now = stack ? stack->entry.process : NULL;
	const struct module *module;

	if (!first || !now || first == now || first->serial != now->serial)
		return word;
	module = space_data_module(now->space, word->address);
	if (module == space_data_module(first->space, word->address))
		return word;
	id = hash_mix(id, (uintptr_t)module) | 1;
	other = catalog_word(catalog, id);
	if (!other) {
		other = add(catalog, ENTRY_WORD, sizeof(*other), id, now);
		other->first_id = id;
		other->address = word->address;
		other->value = word->value;
	}
	return other;
}

static struct process *process_of(struct catalog *catalog, const struct record_header *header)
{
	return processes_find(catalog->processes, header->pid, header->time_ns);
}

static void add_thread(struct catalog *catalog, const struct thread_record *record)
{
	struct known_thread *thread =
		add(catalog, ENTRY_THREAD, sizeof(*thread), record->header.id, NULL);
	const struct process *process = processes_peek(catalog->processes, record->header.pid);

	thread->record = *record;
	if (process && record->thread_pointer)
		thread->name = vm_name_thread(vm_of(process->space, record->header.time_ns),
					      record->thread_pointer);
}

/* Fills in a record from /proc, for a thread that is not followed. Returns false if it is gone. */
static bool describe_outsider(struct thread_record *record, uint32_t id, bool is_process)
{
	struct status_names thread, process;

	record->header.pid = status_process_of(id);
	if (!status_read_names(id, &thread) || !status_read_names(record->header.pid, &process))
		return false;
	record->tid = is_process && thread.thread_count > 1 ? 0 : id;
	record->uid = thread.uid;
	record->priority = NORMAL_PRIORITY;
	g_strlcpy(record->comm, thread.comm, sizeof(record->comm));
	g_strlcpy(record->process, process.comm, sizeof(record->process));
	return true;
}

uint64_t catalog_add_outsider(struct catalog *catalog, uint32_t id, bool is_process)
{
	struct thread_record record = { .header.id = hash_mix(is_process, id) | 1 };

	if (!describe_outsider(&record, id, is_process))
		return 0;
	add_thread(catalog, &record);
	return record.header.id;
}

static void add_outsider(struct catalog *catalog, struct thread_record record)
{
	if (describe_outsider(&record, record.header.pid, true))
		add_thread(catalog, &record);
}

static void add_waker(struct catalog *catalog, const struct waker_record *record)
{
	struct known_waker *known =
		add(catalog, ENTRY_WAKER, sizeof(*known), record->header.id, NULL);

	known->waker = record->waker;
}

static void add_mapping(struct word *word, struct lock_mapping mapping)
{
	if (!word->mappings)
		word->mappings = g_array_new(false, false, sizeof(mapping));
	FOR_EACH (const struct lock_mapping, known, word->mappings)
		if (known->pid == mapping.pid && known->address == mapping.address)
			return;
	if (word->mappings->len < MAX_MAPPINGS)
		g_array_append_val(word->mappings, mapping);
}

static char *read_name(struct announced_lock lock)
{
	char *name = NULL;

	FOR_EACH_RUNTIME (runtime)
		if (!name && runtime->read_name)
			name = runtime->read_name(&lock);
	return name;
}

static struct word *add_word(struct catalog *catalog, const struct lock_record *record)
{
	struct word *word = catalog_word(catalog, record->header.id);

	if (!word) {
		word = add(catalog, ENTRY_WORD, sizeof(*word), record->header.id,
			   process_of(catalog, &record->header));
		word->address = record->address;
		word->value = record->value;
		word->hint = record->hint;
		word->class = record->class;
		word->first_id = record->header.id;
		if (*record->file_name)
			word->file_name = g_strndup(record->file_name, sizeof(record->file_name));
		word->name = read_name(word_announced(word));
	}
	if (record->hint == HINT_SHARED)
		add_mapping(word, (struct lock_mapping){ record->header.pid, record->address });
	return word;
}

/* The record has the parts of the path from the file upwards, each ended by a NUL. */
static void add_file(struct catalog *catalog, const struct file_record *record)
{
	const char *end = record->names + sizeof(record->names) - 1;
	struct word *word = add_word(catalog, &record->lock);
	GString *path = g_string_new(NULL);

	for (const char *name = record->names; name < end && *name; name += strlen(name) + 1)
		g_string_prepend_c(g_string_prepend(path, name), '/');
	if (!record->is_whole || !path->len)
		g_string_prepend(path, record->is_whole ? "/" : "...");
	g_free(word->file_name);
	word->file_name = g_string_free(path, false);
}

/* A collector has moved an object, so its new word takes on the identity of the old. */
static void add_move(struct catalog *catalog, const struct move_record *record)
{
	const struct word *former = catalog_word(catalog, record->former_id);
	struct word *word = catalog_word(catalog, record->header.id);

	if (word && former && word->class == former->class && word->hint == former->hint)
		word->first_id = former->first_id;
}

struct raw_stack *catalog_add_stack(struct catalog *catalog, const struct record_header *header)
{
	bool is_kernel = header->kind == RECORD_KERNEL_STACK;
	struct raw_stack *stack = add(catalog, ENTRY_STACK, sizeof(*stack), header->id,
				      is_kernel ? NULL : process_of(catalog, header));

	stack->is_kernel = is_kernel;
	stack->is_copy = header->kind == RECORD_COPY;
	stack->addresses = g_array_new(false, false, sizeof(struct code_address));
	return stack;
}

static void add_script(struct catalog *catalog, const struct script_record *record)
{
	struct known_script *known =
		add(catalog, ENTRY_SCRIPT, sizeof(*known), record->header.id, NULL);

	known->script = record->script;
}

struct script *catalog_take_script(struct catalog *catalog, uint64_t id)
{
	const struct known_script *known = find(catalog, ENTRY_SCRIPT, id);
	struct script *script = known ? g_memdup2(&known->script, sizeof(*script)) : NULL;

	g_hash_table_remove(catalog->entries[ENTRY_SCRIPT], &id);
	return script;
}

void catalog_add_record(struct catalog *catalog, const struct record_header *record)
{
	if (record->kind == RECORD_THREAD)
		add_thread(catalog, (const void *)record);
	else if (record->kind == RECORD_LOCK)
		add_word(catalog, (const void *)record);
	else if (record->kind == RECORD_FILE)
		add_file(catalog, (const void *)record);
	else if (record->kind == RECORD_OUTSIDER)
		add_outsider(catalog, *(const struct thread_record *)record);
	else if (record->kind == RECORD_WAKER)
		add_waker(catalog, (const void *)record);
	else if (record->kind == RECORD_MOVE)
		add_move(catalog, (const void *)record);
	else if (record->kind == RECORD_SCRIPT && !catalog_stack(catalog, record->id))
		add_script(catalog, (const void *)record);
}
