/* Follows the code after a call for a little way, looking for an attempt to take a lock. */
#include "base/patterns.h"
#include "symbols/code.h"
#include "symbols/imports.h"
#include "symbols/space.h"
#include "symbols/symtab.h"

#define MOST_STEPS 24
#define MOST_BRANCHES 4

static bool is_trylock(struct module *module, uint64_t address)
{
	const struct import *import = imports_at_stub(module, address);
	const struct symbol *own = symtab_function(module, address);

	return import ? patterns_match("pthread_*_try*lock", import->name)
		      : own && patterns_match(ARCH_LOCK_ATTEMPTS, own->name);
}

/* Any other call ends a path: what comes after that is work, and no part of the loop. */
static bool leads_to_attempt(struct module *module, uint64_t address, int steps, int branches)
{
	uint8_t code[ARCH_LOCK_ATTEMPT_BYTES];
	struct instruction next;

	for (; steps > 0 && code_decode(module, address, &next); steps--) {
		if (arch_begins_lock_attempt(code,
					     module_read_code(module, address, code, sizeof(code))))
			return true;
		address += next.size_bytes;
		if (next.operation == OP_CALL)
			return is_trylock(module, next.value);
		if (next.operation == OP_BRANCH && branches-- > 0 &&
		    leads_to_attempt(module, next.value, steps - 1, branches))
			return true;
		if (next.operation == OP_JUMP)
			address = next.value;
		else if (!instruction_goes_on(&next) || next.operation == OP_CALL_SLOT ||
			 next.operation == OP_CALL_UNKNOWN)
			return false;
	}
	return false;
}

bool space_tries_lock_after(struct space *space, const struct frame *frame)
{
	struct module *module = space_module_of(space, frame);
	/* A frame's offset is its return address, less one. */
	uint64_t address = frame->offset + 1;
	void *does = NULL;

	if (module && !g_hash_table_lookup_extended(module->attempts, GSIZE_TO_POINTER(address),
						    NULL, &does)) {
		does = GINT_TO_POINTER(
			leads_to_attempt(module, address, MOST_STEPS, MOST_BRANCHES));
		g_hash_table_insert(module->attempts, GSIZE_TO_POINTER(address), does);
	}
	return does;
}
