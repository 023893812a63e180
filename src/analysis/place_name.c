/* A place is its few innermost callers, and the line of the first that is the program's own. */
#include "analysis/place_name.h"

#define CALLERS_SHOWN 3

struct place_name place_name_of(struct callers callers)
{
	const struct frame *own = callers_own_frame(&callers);
	g_autofree char *file = own && own->file ? g_path_get_basename(own->file) : NULL;

	return (struct place_name){
		.where = callers.count ? callers_join(&callers, CALLERS_SHOWN) : NULL,
		.source = file && own->line ? g_strdup_printf("%s:%u", file, own->line)
					    : g_strdup(file),
	};
}

void place_name_clear(struct place_name *name)
{
	g_clear_pointer(&name->where, g_free);
	g_clear_pointer(&name->source, g_free);
}
