#include "symbols/code.h"
#include "symbols/space.h"
#include "symbols/symtab.h"

#define MOST_STEPS 16

static int64_t first_displacement(struct module *module, uint64_t address)
{
	struct instruction next;

	for (int i = 0; i < MOST_STEPS && code_decode(module, address, &next); i++) {
		if (next.displacement || !instruction_goes_on(&next))
			return next.displacement;
		address += next.size_bytes;
	}
	return 0;
}

int64_t space_first_member(const struct space *space, const char *modules, const char *function)
{
	/* The program comes first, and has the function only if it is static. */
	for (guint i = 0; i < space->modules->len; i++) {
		struct module *module = space->modules->pdata[i];
		struct range code;

		if (space_module_is_among(space, module, modules) && module_is_intact(module) &&
		    (symtab_find_export(module, function, &code) ||
		     (!i && symtab_find_own(module, function, &code))))
			return first_displacement(module, code.start);
	}
	return 0;
}
