/*
 * Learns where a struct has a member, from the first displacement in the code of a function that
 * uses it.
 */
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
	struct module *module = space_program(space);
	struct range code;

	/* The program comes first, and has the function only if it is static. */
	if (!module || !symtab_find_own(module, function, &code))
		module = space_next_exporter(space, modules, function, &(guint){ 0 }, &code);
	return module ? first_displacement(module, code.start) : 0;
}
