/*
 * Each option of the filter is a key with a list of items, and each key has a function that matches
 * one item against a row. This file only tests rows; group/selection.c applies the tests to a
 * profile.
 */
#include "analysis/filter.h"

#include <string.h>

#include "analysis/callers.h"
#include "base/each.h"
#include "base/service.h"
#include "base/error.h"
#include "profile/names.h"

/* The kernel cuts a thread's name to this length. */
#define COMM_LENGTH 15
#define LEAST_BARE_ADDRESS_DIGITS 8

const char *const filter_key_names[FILTER_KEY_COUNT] = {
	"layer", "type", "lock", "symbol", "dso", "state",
};

static const char *const states[] = { "S", "D", "R", "T" };

static const struct filter_item *item_at(const GArray *items, guint index)
{
	return &g_array_index(items, struct filter_item, index);
}

static guint count_items(const struct filter *filter, enum filter_key key)
{
	return filter->items[key] ? filter->items[key]->len : 0;
}

/* Fails unless the text is one of the names, in any case. It is rewritten in the case of that. */
static bool check_choice(char *text, const char *const *names, size_t count, GError **error)
{
	g_autoptr(GString) list = g_string_new(NULL);

	for (size_t i = 0; i < count; i++) {
		if (!g_ascii_strcasecmp(text, names[i])) {
			g_strlcpy(text, names[i], strlen(text) + 1);
			return true;
		}
		g_string_append_printf(list, "%s%s", i ? ", " : "", names[i]);
	}
	return fail_usage(error, "choose among %s", list->str);
}

static bool check_item(enum filter_key key, char *text, GError **error)
{
	if (key == FILTER_LAYER)
		return check_choice(text, layer_names, LAYER_COUNT, error);
	if (key == FILTER_STATE)
		return check_choice(text, states, G_N_ELEMENTS(states), error);
	return *text || fail_usage(error, "give names with commas between them; !NAME excludes");
}

/* A comma within brackets is part of a name, as in map<int, int>::find. */
static size_t item_length(const char *list)
{
	size_t length = 0;

	for (int depth = 0; list[length] && (depth || list[length] != ','); length++) {
		if (strchr("<([", list[length]) && strpbrk(list + length, ">)]"))
			depth++;
		else if (depth && strchr(">)]", list[length]))
			depth--;
	}
	return length;
}

static void item_clear(void *item)
{
	g_free(((struct filter_item *)item)->text);
}

bool filter_add(struct filter *filter, enum filter_key key, const char *list, GError **error)
{
	if (!filter->items[key]) {
		filter->items[key] = g_array_new(false, false, sizeof(struct filter_item));
		g_array_set_clear_func(filter->items[key], item_clear);
	}
	list += strspn(list, " ");
	do {
		struct filter_item item = { .excludes = *list == '!' };
		size_t length = item_length(list += item.excludes);

		item.text = g_strchomp(g_strndup(list, length));
		g_array_append_val(filter->items[key], item);
		if (!check_item(key, item.text, error))
			return false;
		list += length + strspn(list + length, ", ");
	} while (*list);
	return true;
}

void filter_clear(struct filter *filter)
{
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		g_clear_pointer(&filter->items[key], g_array_unref);
}

bool filter_check_known_types(const struct filter *filter, const GPtrArray *types, GError **error)
{
	for (guint i = 0; i < count_items(filter, FILTER_TYPE); i++) {
		char *type = item_at(filter->items[FILTER_TYPE], i)->text;

		if (!check_choice(type, (const char *const *)types->pdata, types->len, error)) {
			g_prefix_error(error, "unknown lock type '%s'; ", type);
			return false;
		}
	}
	return true;
}

bool filter_has_threads(const struct filter *filter)
{
	const struct thread_filter *threads = &filter->threads;

	return (threads->pids && threads->pids->len) || (threads->tids && threads->tids->len) ||
	       (threads->programs && threads->programs->len) || threads->cgroup || threads->comm ||
	       threads->has_uid;
}

bool filter_is_set(const struct filter *filter)
{
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (count_items(filter, key))
			return true;
	return filter->failed || filter_has_threads(filter);
}

static bool includes_any(const struct filter *filter, enum filter_key key)
{
	for (guint i = 0; i < count_items(filter, key); i++)
		if (!item_at(filter->items[key], i)->excludes)
			return true;
	return false;
}

bool filter_names_locks(const struct filter *filter)
{
	return includes_any(filter, FILTER_TYPE) || includes_any(filter, FILTER_LOCK);
}

static bool matches_layer(const char *text, const struct filter_subject *subject)
{
	return subject->lock && !strcmp(text, layer_names[subject->lock->info.layer]);
}

static bool matches_type(const char *text, const struct filter_subject *subject)
{
	return subject->lock && !g_strcmp0(text, subject->lock->info.type);
}

/* 0x4040, ffff888100a3c000 as the kernel prints one, or @a3c000 as the text table does. */
static bool matches_address(const char *text, const struct lock *lock)
{
	bool is_tail = *text == '@';
	size_t prefix = g_ascii_strncasecmp(text, "0x", 2) ? is_tail : 2;
	uint64_t mask = is_tail ? FILTER_ADDRESS_TAIL : UINT64_MAX;
	guint64 address;

	if ((!prefix && strlen(text) < LEAST_BARE_ADDRESS_DIGITS) ||
	    !g_ascii_string_to_unsigned(text + prefix, 16, 0, mask, &address, NULL))
		return false;
	for (guint i = 0; lock->mappings && i < lock->mappings->len; i++)
		if ((g_array_index(lock->mappings, struct lock_mapping, i).address & mask) ==
		    address)
			return true;
	return lock->info.address && (lock->info.address & mask) == address;
}

static bool matches_lock(const char *text, const struct filter_subject *subject)
{
	if (!subject->lock)
		return false;

	g_autofree char *shown = name_of_lock(subject->lock);

	return g_pattern_match_simple(text, shown) || !strcmp(text, subject->lock->info.name) ||
	       matches_address(text, subject->lock);
}

/* Reports show Cache::get for Cache<int>::get(int), so either spelling must find it. */
static bool matches_function(const char *text, const struct frame *frame)
{
	if (frame->function && strstr(frame->function, text))
		return true;
	if (frame->function ? !strchr(frame->function, '<') : !strstr(text, "0x"))
		return false;

	g_autofree char *shown = name_of_frame(frame, true);

	return strstr(shown, text);
}

static bool matches_symbol(const char *text, const struct filter_subject *subject)
{
	for (uint32_t i = 0; i < subject->stack->depth; i++)
		if (matches_function(text, subject->stack->frames[i]))
			return true;
	return false;
}

/* libfoo and libfoo.so both stand for libfoo.so.1. */
static bool matches_module(const char *text, const struct frame *frame)
{
	const char *slash = strrchr(text, '/'), *name = slash ? slash + 1 : text;

	return frame && frame->module &&
	       (g_pattern_match_simple(name, frame->module) ||
		(g_str_has_prefix(frame->module, name) && frame->module[strlen(name)] == '.'));
}

/* A wait for a kernel lock is the kernel's, and also that of the code that entered the kernel. */
static bool matches_dso(const char *text, const struct filter_subject *subject)
{
	const struct frame *origin =
		subject->lock ? origin_of_wait(subject->stack, subject->lock->info.layer)
			      : origin_of_time(subject->stack, subject->on_cpu);

	return matches_module(text, origin) ||
	       (origin && origin->kind == FRAME_KERNEL &&
		matches_module(text, origin_of_wait(subject->stack, LAYER_USER)));
}

static bool matches_state(const char *text, const struct filter_subject *subject)
{
	return *text == subject->state;
}

static bool (*const matchers[FILTER_KEY_COUNT])(const char *, const struct filter_subject *) = {
	[FILTER_LAYER] = matches_layer, [FILTER_TYPE] = matches_type,
	[FILTER_LOCK] = matches_lock,	[FILTER_SYMBOL] = matches_symbol,
	[FILTER_DSO] = matches_dso,	[FILTER_STATE] = matches_state,
};

bool filter_passes(const struct filter *filter, enum filter_key key,
		   const struct filter_subject *subject, GHashTable *matched)
{
	bool included = !includes_any(filter, key), excluded = false;

	for (guint i = 0; i < count_items(filter, key); i++) {
		const struct filter_item *item = item_at(filter->items[key], i);

		if (!matchers[key](item->text, subject))
			continue;
		if (matched)
			g_hash_table_add(matched, (void *)item);
		if (item->excludes)
			excluded = true;
		else
			included = true;
	}
	return included && !excluded;
}

static bool is_among(const GArray *ids, uint32_t id)
{
	for (guint i = 0; ids && i < ids->len; i++)
		if (g_array_index(ids, uint32_t, i) == id)
			return true;
	return !ids || !ids->len;
}

static bool is_called(const char *name, const char *comm)
{
	return comm && !strncmp(name, comm, COMM_LENGTH);
}

static bool is_within(const char *path, const char *top)
{
	size_t length = strlen(top);

	return !strcmp(top, "/") ||
	       (g_str_has_prefix(path, top) && (!path[length] || path[length] == '/'));
}

/* The recording's machine may be another, so the usual mount points are known by name. */
static bool is_in_cgroup(const char *given, const char *cgroup)
{
	static const char *const mounts[] = { "/sys/fs/cgroup/unified", "/sys/fs/cgroup" };
	g_autofree char *top = g_canonicalize_filename(given, "/");

	for (size_t i = 0; cgroup && i < G_N_ELEMENTS(mounts); i++)
		if (is_within(top, mounts[i]))
			return !top[strlen(mounts[i])] ||
			       is_within(cgroup, top + strlen(mounts[i]));
	return cgroup && is_within(cgroup, top);
}

static bool is_of_process(const struct thread_filter *wanted, const struct thread *thread)
{
	if (!wanted->programs || !wanted->programs->len)
		return is_among(wanted->pids, thread->pid);
	FOR_EACH_POINTER (const char, name, wanted->programs)
		if (is_called(name, thread->process))
			return true;
	return wanted->pids->len && is_among(wanted->pids, thread->pid);
}

bool filter_passes_thread(const struct filter *filter, const struct thread *thread)
{
	const struct thread_filter *wanted = &filter->threads;

	return is_of_process(wanted, thread) && is_among(wanted->tids, thread->tid) &&
	       (!wanted->has_uid || wanted->uid == thread->uid) &&
	       (!wanted->comm || is_called(wanted->comm, thread->comm) ||
		is_called(wanted->comm, thread->process)) &&
	       (!wanted->cgroup || is_in_cgroup(wanted->cgroup, thread->cgroup) ||
		service_is_called(thread->cgroup, thread->pod, wanted->cgroup));
}

bool filter_may_pass_lock(const void *context, const struct lock_info *info)
{
	const struct filter *filter = context;
	struct lock lock = { .info = *info };

	/* A name like "mutex in cache_get" is not settled yet, so such a text may still match. */
	for (guint i = 0; i < count_items(filter, FILTER_LOCK); i++) {
		const char *text = item_at(filter->items[FILTER_LOCK], i)->text;

		if (strchr(text, ' ') || (!info->name && strpbrk(text, "*?")))
			return true;
	}
	lock.info.name = info->name ? info->name : "";
	return filter_passes(filter, FILTER_LOCK, &(struct filter_subject){ .lock = &lock }, NULL);
}
