/*
 * Each key is a string made of a lock's type and its name, less the parts of the name that do not
 * matter for the purpose: an array's index, an offset, a caller, or a compiler's suffix.
 */
#include "analysis/group/keys.h"

#include <string.h>

#include "profile/names.h"

static bool has_frame(const struct stack *stack, const char *name)
{
	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];
		g_autofree char *offset = frame->function ? NULL : name_of_frame(frame, false);

		if (!g_strcmp0(offset ? offset : frame->function, name))
			return true;
	}
	return false;
}

static char *without_line(const char *site)
{
	const char *line = strstr(site, BEFORE_LINE);

	return line ? g_strndup(site, line - site) : g_strdup(site);
}

/* A file lock's path may contain " in " too, so some stack must have the function in it. */
const char *keys_caller_in_name(const struct lock *lock)
{
	const char *in = strstr(lock->info.name, BEFORE_SITE);
	g_autofree char *function = in ? without_line(in + strlen(BEFORE_SITE)) : NULL;

	for (guint i = 0; in && i < lock->waits->len; i++)
		if (has_frame(((const struct wait_row *)lock->waits->pdata[i])->stack, function))
			return in + strlen(BEFORE_SITE);
	return NULL;
}

char *keys_pattern(const char *name)
{
	GString *pattern = g_string_new(NULL);

	for (const char *at = name; *at && !g_str_has_prefix(at, BEFORE_OFFSET); at++) {
		size_t digits = *at == '[' ? strspn(at + 1, "0123456789") : 0;

		g_string_append_c(pattern, *at);
		if (digits && at[1 + digits] == ']') {
			g_string_append_c(pattern, '*');
			at += digits;
		}
	}
	return g_string_free(pattern, false);
}

char *keys_for_cluster(const struct lock *lock)
{
	const struct lock_info *info = &lock->info;
	const char *caller = keys_caller_in_name(lock);
	g_autofree char *stem =
		caller ? g_strndup(info->name, caller - info->name) : keys_pattern(info->name);

	return g_strdup_printf("%d %d %s %s", info->layer, info->idle, info->type, stem);
}

char *keys_array_name(const char *name)
{
	return strchr(name, '[') ? keys_pattern(name) : g_strdup(name);
}

/* A name with a space in it is a place, as in "mutex in cache_get", and stays as it is. */
char *keys_name_for_holds(const struct lock *lock)
{
	g_autofree char *name = name_of_lock(lock);

	return strchr(name, ' ') ? g_strdup(name) : keys_pattern(name);
}

char *keys_for_holds(const struct lock *lock)
{
	const struct lock_info *info = &lock->info;
	g_autofree char *name = keys_name_for_holds(lock);

	return g_strdup_printf("%s\n%s\n%s:%u", info->type, name, info->file ? info->file : "",
			       info->line);
}

/* Cuts off an offset into a stripped file, and the suffixes that compilers give their clones. */
static char *stable_place(const char *name)
{
	static const char *const marks[] = { "+0x",    ".constprop.", ".isra.",
					     ".part.", ".llvm.",      ".lto_priv." };
	char *place = g_strdup(g_str_has_prefix(name, "0x") ? "[unknown]" : name);

	for (size_t i = 0; i < G_N_ELEMENTS(marks); i++) {
		char *mark = strstr(place, marks[i]);

		if (mark && mark > place)
			*mark = '\0';
	}
	if (g_str_has_suffix(place, ".cold"))
		*strrchr(place, '.') = '\0';
	return place;
}

char *keys_stable_frame_name(const struct frame *frame)
{
	g_autofree char *name = name_of_frame(frame, true);

	return stable_place(name);
}

char *keys_stable_lock_name(const struct lock *lock)
{
	g_autofree char *name = name_of_lock(lock);
	const char *in = strstr(name, BEFORE_SITE);

	if (!in)
		return g_steal_pointer(&name);

	g_autofree char *site =
		keys_caller_in_name(lock) ? without_line(in + strlen(BEFORE_SITE)) : NULL;
	g_autofree char *place = stable_place(site ?: in + strlen(BEFORE_SITE));

	return g_strdup_printf("%.*s" BEFORE_SITE "%s", (int)(in - name), name, place);
}

char *keys_across_runs(const struct lock *lock)
{
	g_autofree char *name = keys_stable_lock_name(lock), *array = keys_array_name(name);

	return g_strdup_printf("%d %s %s", lock->info.layer, lock->info.type, array);
}
