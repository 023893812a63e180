/* Finds functions by the names that people type, and suggests near ones by edit distance. */
#include "symbols/functions.h"

#include "base/each.h"
#include "profile/names.h"
#include "symbols/demangle.h"
#include "symbols/space.h"
#include "symbols/symtab.h"

#define MOST_NAME_BYTES 256

struct candidate {
	char *name;
	size_t distance;
};

struct module *space_module(const struct space *space, uint32_t index)
{
	return space->modules->pdata[index];
}

int module_code_file(struct module *module)
{
	return module_image(module) && module->is_native && module_is_intact(module) &&
			       *module->path == '/'
		       ? module->image->fd
		       : -1;
}

const char *module_identity(const struct module *module)
{
	return module->identity;
}

uint64_t module_find_own(struct module *module, const char *name)
{
	struct range range;

	return symtab_find_own(module, name, &range) ? range.start : 0;
}

/* A cold part is jumped to from the middle of its function. */
static bool is_called(const struct symbol *symbol)
{
	return !strstr(symbol->name, ".cold");
}

static bool has_name(const struct symbol *symbol, const char *name)
{
	g_autofree char *whole = demangle_function(symbol->name);
	g_autofree char *brief = name_shorten(whole);

	return !strcmp(symbol->name, name) || !strcmp(whole, name) || !strcmp(brief, name);
}

/* Demangling all of a large program takes seconds, but a name's last word is there to be seen. */
static char *last_word(const char *name)
{
	g_autofree char *brief = name_shorten(name);
	const char *colon = strrchr(brief, ':');
	const char *word = colon ? colon + 1 : brief;

	if (g_str_has_prefix(word, "operator"))
		return g_strdup("");
	return g_strdup(word + (*word == '~'));
}

void functions_add_named(struct module *module, const char *name, GArray *addresses)
{
	const GArray *functions = symtab_list_functions(module);
	g_autofree char *word = last_word(name);
	struct range alias = { 0 };

	if (symtab_find_export(module, name, &alias) && module_file_offset(module, alias.start))
		g_array_append_val(addresses, alias.start);
	FOR_EACH (const struct symbol, symbol, functions)
		if (symbol->start != alias.start && strstr(symbol->name, word) &&
		    is_called(symbol) && has_name(symbol, name))
			g_array_append_val(addresses, symbol->start);
}

/* The edit distance, whatever the case. A name that contains the other is near to it. */
static size_t distance(const char *wanted, const char *name)
{
	size_t length = strnlen(wanted, MOST_NAME_BYTES), row[MOST_NAME_BYTES + 1];

	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (const char *at = name; *at; at++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= length; i++) {
			size_t swapped =
				diagonal + (g_ascii_tolower(*at) != g_ascii_tolower(wanted[i - 1]));

			diagonal = row[i];
			row[i] = MIN(swapped, MIN(row[i], row[i - 1]) + 1);
		}
	}
	return strstr(name, wanted) ? MIN(row[length], 2) : row[length];
}

static void consider(struct candidate *nearest, const char *wanted, const struct symbol *symbol)
{
	g_autofree char *whole = demangle_function(symbol->name);
	struct candidate next = { name_shorten(whole), 0 };

	next.distance = distance(wanted, next.name);
	for (int i = 0; i < FUNCTIONS_NEAREST && next.name; i++) {
		struct candidate other = nearest[i];

		if (!g_strcmp0(other.name, next.name))
			break;
		if (other.name && other.distance <= next.distance)
			continue;
		nearest[i] = next;
		next = other;
	}
	g_free(next.name);
}

GStrv functions_list_nearest(const struct space *space, const char *name)
{
	struct candidate nearest[FUNCTIONS_NEAREST] = { 0 };
	GStrv names = g_new0(char *, FUNCTIONS_NEAREST + 1);

	FOR_EACH_POINTER (struct module, module, space->modules) {
		const GArray *functions =
			module_code_file(module) < 0 ? NULL : symtab_list_functions(module);

		for (guint i = 0; functions && i < functions->len; i++)
			consider(nearest, name, &g_array_index(functions, struct symbol, i));
	}
	for (int i = 0; i < FUNCTIONS_NEAREST; i++)
		names[i] = nearest[i].name;
	return names;
}
