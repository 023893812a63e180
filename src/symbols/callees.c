/*
 * Decodes a function and names the targets of its direct calls. Those can tell what a function is
 * when it has no name itself.
 */
#include "symbols/cfi.h"
#include "symbols/imports.h"
#include "symbols/space.h"
#include "symbols/symtab.h"
#include "symbols/arch.h"

#define MAX_FUNCTION_BYTES (1 << 16)

static const char *callee_name(struct module *module, const struct instruction *call)
{
	uint64_t address = call->value;
	const struct import *import = call->operation == OP_CALL_SLOT
					      ? imports_at_slot(module, address)
					      : imports_at_stub(module, address);
	const struct symbol *symbol;

	if (import && import->name)
		return import->name;
	symbol = symtab_function(module, import ? import->address : address);
	return symbol ? symbol->name : NULL;
}

static GPtrArray *scan_calls(struct module *module, struct range function)
{
	size_t size_bytes = MIN(function.end - function.start, MAX_FUNCTION_BYTES), at = 0;
	g_autofree uint8_t *code = g_malloc(size_bytes);
	GPtrArray *names = g_ptr_array_new();
	struct instruction instruction;

	size_bytes = module_read_code(module, function.start, code, size_bytes);
	while (at < size_bytes &&
	       arch_decode(code + at, size_bytes - at, function.start + at, &instruction)) {
		const char *name = NULL;

		if (instruction.operation == OP_CALL || instruction.operation == OP_CALL_SLOT)
			name = callee_name(module, &instruction);
		if (name)
			g_ptr_array_add(names, (void *)module_intern(module, name));
		at += instruction.size_bytes;
	}
	/* A part of the list could pass for another function's whole. */
	if (at < function.end - function.start)
		g_ptr_array_set_size(names, 0);
	g_ptr_array_add(names, NULL);
	return names;
}

const char *const *space_callees(struct space *space, const struct frame *frame)
{
	static const char *const none[] = { NULL };
	struct module *module = space_module_of(space, frame);
	void *key = GSIZE_TO_POINTER(frame->offset);
	GPtrArray *names = module ? g_hash_table_lookup(module->callees, key) : NULL;
	struct range function;

	if (!names) {
		if (!module || !module_is_intact(module) ||
		    !cfi_function(module, frame->offset, &function))
			return none;
		names = scan_calls(module, function);
		g_hash_table_insert(module->callees, key, names);
	}
	return (const char *const *)names->pdata;
}
