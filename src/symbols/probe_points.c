/*
 * Follows a function's jumps and branches, to find its returns and a cheap place for the probe at
 * its entry.
 */
#include "symbols/code.h"
#include "symbols/functions.h"
#include "symbols/symtab.h"

#define MOST_LEADING_INSTRUCTIONS 12
#define MOST_INSTRUCTIONS 4096
/* How far the cases of a switch are sought, in a function that has no symbol. */
#define MOST_FUNCTION_BYTES 4096

/* Visits the code that can run between a function's call and its return, but not its callees. */
struct flow {
	struct module *module;
	GArray *pending;     /* of addresses */
	GHashTable *seen;    /* a set of addresses */
	GHashTable *targets; /* those that a jump leads to */
	GArray *returns;     /* of addresses */
};

static bool begins_function(struct module *module, uint64_t address)
{
	const struct symbol *symbol = symtab_own_function(module, address);

	return symbol && symbol->start == address;
}

/* A table's targets are not read. Any instruction up to the function's end may be one. */
static void queue_rest_of_function(struct flow *flow, uint64_t from)
{
	const struct symbol *own = symtab_own_function(flow->module, from - 1);
	uint64_t end = own ? own->start + own->size_bytes : from + MOST_FUNCTION_BYTES;
	struct instruction next;

	for (uint64_t at = from;
	     at < end && !begins_function(flow->module, at) && code_decode(flow->module, at, &next);
	     at += next.size_bytes)
		if (next.operation == OP_RETURN || next.operation == OP_JUMP)
			g_array_append_val(flow->pending, at);
}

static void follow(struct flow *flow, uint64_t at)
{
	struct instruction next;

	while (g_hash_table_size(flow->seen) < MOST_INSTRUCTIONS &&
	       g_hash_table_add(flow->seen, GSIZE_TO_POINTER(at)) &&
	       code_decode(flow->module, at, &next)) {
		if (next.operation == OP_RETURN)
			g_array_append_val(flow->returns, at);
		if (next.operation == OP_JUMP || next.operation == OP_BRANCH) {
			g_array_append_val(flow->pending, next.value);
			g_hash_table_add(flow->targets, GSIZE_TO_POINTER(next.value));
		}
		at += next.size_bytes;
		if (next.operation == OP_JUMP_TABLE || next.operation == OP_JUMP_UNKNOWN)
			queue_rest_of_function(flow, at);
		/* The last call in a function may be one that never returns. */
		if (!instruction_goes_on(&next) || begins_function(flow->module, at))
			return;
	}
}

static struct flow flow_find(struct module *module, uint64_t address)
{
	struct flow flow = { module, g_array_new(false, false, sizeof(uint64_t)),
			     g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL),
			     g_array_new(false, false, sizeof(uint64_t)) };

	g_array_append_val(flow.pending, address);
	for (guint i = 0; i < flow.pending->len; i++)
		follow(&flow, g_array_index(flow.pending, uint64_t, i));
	return flow;
}

static void flow_clear(struct flow *flow)
{
	g_array_unref(flow->pending);
	g_hash_table_unref(flow->seen);
	g_hash_table_unref(flow->targets);
	g_array_unref(flow->returns);
}

typedef struct flow flow_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(flow_t, flow_clear)

/* Stepping over an instruction takes a second trap, so one that the kernel emulates is sought. */
uint64_t functions_find_entry(struct module *module, uint64_t address, unsigned int arguments)
{
	g_auto(flow_t) flow = flow_find(module, address);
	uint64_t at = address, first = address;
	struct instruction next;

	for (int i = 0; i < MOST_LEADING_INSTRUCTIONS && code_decode(module, at, &next); i++) {
		if (next.is_emulated)
			return module_file_offset(module, at);
		/* glibc's pthread_spin_lock begins with such an instruction. */
		if (at == first && next.refuses_probes)
			first += next.size_bytes;
		at += next.size_bytes;
		if ((next.stores && at != first) ||
		    (next.operation != OP_OTHER && next.operation != OP_LANDING_PAD) ||
		    next.kept_arguments < arguments ||
		    g_hash_table_contains(flow.targets, GSIZE_TO_POINTER(at)))
			break;
	}
	return module_file_offset(module, first);
}

void functions_add_returns(struct module *module, uint64_t address, GArray *offsets)
{
	g_auto(flow_t) flow = flow_find(module, address);

	for (guint i = 0; i < flow.returns->len; i++) {
		uint64_t offset =
			module_file_offset(module, g_array_index(flow.returns, uint64_t, i));
		guint at = 0;

		while (at < offsets->len && g_array_index(offsets, uint64_t, at) != offset)
			at++;
		if (at == offsets->len)
			g_array_append_val(offsets, offset);
	}
}
