/*
 * The call before a return address names the function that was entered. If the next frame is in
 * another function, the first one left by a jump. All chains of jumps from the one to the other are
 * searched, and only the functions that lie on every chain are restored.
 */
#include "symbols/tail_calls.h"

#include "base/each.h"
#include "bpf/abi.h"
#include "symbols/cfi.h"
#include "symbols/code.h"
#include "symbols/demangle.h"
#include "symbols/imports.h"
#include "symbols/symtab.h"

#define MAX_FUNCTION_BYTES (1 << 20)
#define MAX_VISITS 512

struct function {
	struct module *module;
	struct range range;
};

/* A way out of a function other than its return. */
struct jump {
	uint64_t address;
	struct instruction instruction;
};

struct link {
	struct function function;
	uint64_t jump_address; /* 0 if unknown */
	bool has_unknown_jump;
};

struct chain {
	size_t count;
	struct link links[MAX_HIDDEN_FRAMES];
};

struct search {
	struct space *space;
	struct function goal;
	struct chain current;
	struct chain certain;
	bool found;
	unsigned int visits;
};

static bool function_at(struct module *module, uint64_t address, struct function *function)
{
	const struct symbol *symbol = symtab_function(module, address);

	function->module = module;
	if (!symbol)
		return cfi_function(module, address, &function->range);
	function->range = (struct range){ symbol->start, symbol->start + symbol->size_bytes };
	return true;
}

static bool is_same(const struct function *a, const struct function *b)
{
	return a->module == b->module && a->range.start == b->range.start;
}

/* Compilers split a function into pieces (f.cold, f.part.0), which are one frame to the user. */
static bool is_piece_of_same(const struct function *a, const struct function *b)
{
	const struct symbol *first = symtab_function(a->module, a->range.start);
	const struct symbol *second = symtab_function(b->module, b->range.start);
	g_autofree char *first_name = NULL, *second_name = NULL;

	if (a->module != b->module || !first || !second)
		return false;
	first_name = demangle_function(first->name);
	second_name = demangle_function(second->name);
	return !strcmp(first_name, second_name);
}

/* Where several modules define the name, the one that the stack goes on in is the one bound. */
static bool find_definition(const struct search *search, const char *name,
			    struct function *function)
{
	GPtrArray *modules = search->space->modules;
	unsigned int definitions = 0;

	function->module = search->goal.module;
	if (symtab_find_export(function->module, name, &function->range))
		return true;
	for (guint i = 0; i < modules->len; i++) {
		if (symtab_find_export(modules->pdata[i], name, &function->range)) {
			function->module = modules->pdata[i];
			definitions++;
		}
	}
	return definitions == 1;
}

static bool find_target(const struct search *search, struct module *module,
			const struct instruction *instruction, struct function *function)
{
	bool by_slot =
		instruction->operation == OP_CALL_SLOT || instruction->operation == OP_JUMP_SLOT;
	uint64_t address = instruction->value;

	if (by_slot || imports_is_stub(module, address)) {
		const struct import *import = by_slot ? imports_at_slot(module, address)
						      : imports_at_stub(module, address);

		if (!import)
			return false;
		if (import->name)
			return find_definition(search, import->name, function);
		address = import->address;
	}
	/* Bytes that only look like a call hardly ever lead to a function's very start. */
	return function_at(module, address, function) && function->range.start == address;
}

static bool leaves(const struct instruction *instruction, enum operation previous,
		   struct range range)
{
	switch (instruction->operation) {
	case OP_JUMP:
	case OP_BRANCH:
		return (uint64_t)instruction->value < range.start ||
		       (uint64_t)instruction->value >= range.end;
	case OP_JUMP_UNKNOWN:
		return previous != OP_ADD_REGISTERS;
	default:
		return instruction->operation == OP_JUMP_SLOT;
	}
}

static GArray *scan_jumps(const struct function *function)
{
	struct range range = function->range;
	size_t size_bytes = MIN(range.end - range.start, MAX_FUNCTION_BYTES), at = 0;
	GArray *jumps = g_array_new(FALSE, FALSE, sizeof(struct jump));
	g_autofree uint8_t *code = g_malloc(size_bytes);
	enum operation previous = OP_OTHER;
	struct jump jump;

	size_bytes = module_read_code(function->module, range.start, code, size_bytes);
	while (at < size_bytes &&
	       arch_decode(code + at, size_bytes - at, range.start + at, &jump.instruction)) {
		jump.address = range.start + at;
		if (leaves(&jump.instruction, previous, range))
			g_array_append_val(jumps, jump);
		previous = jump.instruction.operation;
		at += jump.instruction.size_bytes;
	}
	if (at < range.end - range.start) {
		/* What could not be read may go anywhere. */
		jump = (struct jump){ range.start + at, { .operation = OP_JUMP_UNKNOWN } };
		g_array_append_val(jumps, jump);
	}
	return jumps;
}

static GArray *jumps_of(const struct function *function)
{
	void *key = GSIZE_TO_POINTER(function->range.start);
	GArray *jumps = g_hash_table_lookup(function->module->jumps, key);

	if (!jumps) {
		jumps = scan_jumps(function);
		g_hash_table_insert(function->module->jumps, key, jumps);
	}
	return jumps;
}

static bool has_unknown_jump(const struct function *function)
{
	GArray *jumps = jumps_of(function);

	for (guint i = 0; i < jumps->len; i++) {
		const struct instruction *jump = &g_array_index(jumps, struct jump, i).instruction;

		if (jump->operation == OP_JUMP_UNKNOWN ||
		    (jump->operation == OP_JUMP_SLOT &&
		     !imports_at_slot(function->module, jump->value)))
			return true;
	}
	return false;
}

static const struct link *find_link(const struct chain *chain, const struct function *function)
{
	for (size_t i = 0; i < chain->count; i++)
		if (is_same(&chain->links[i].function, function))
			return &chain->links[i];
	return NULL;
}

/*
 * A jump through a pointer may have gone round the links after it. It cannot have gone round those
 * in the goal's module, if that is another: a library is entered by its exported functions.
 */
static struct chain without_doubtful_links(const struct chain *chain, const struct module *goal)
{
	bool in_doubt = false, goal_in_doubt = false;
	struct chain kept = { 0 };

	for (size_t i = 0; i < chain->count; i++) {
		struct link link = chain->links[i];
		bool in_goal = link.function.module == goal;

		if (link.has_unknown_jump)
			link.jump_address = 0;
		if (!(in_goal ? goal_in_doubt : in_doubt))
			kept.links[kept.count++] = link;
		in_doubt |= link.has_unknown_jump;
		goal_in_doubt |= link.has_unknown_jump && in_goal;
	}
	return kept;
}

static void record_chain(struct search *search)
{
	struct chain chain = without_doubtful_links(&search->current, search->goal.module);
	struct chain before = search->found ? search->certain : chain;

	search->found = true;
	search->certain.count = 0;
	for (size_t i = 0; i < before.count; i++) {
		struct link link = before.links[i];
		const struct link *other = find_link(&chain, &link.function);

		if (!other)
			continue;
		if (other->jump_address != link.jump_address)
			link.jump_address = 0;
		search->certain.links[search->certain.count++] = link;
	}
}

static void follow(struct search *search, const struct function *function)
{
	struct chain *chain = &search->current;
	struct link *link;
	GArray *jumps;

	if (is_same(function, &search->goal)) {
		record_chain(search);
		return;
	}
	if (chain->count == MAX_HIDDEN_FRAMES || find_link(chain, function) ||
	    ++search->visits > MAX_VISITS)
		return;
	jumps = jumps_of(function);
	link = &chain->links[chain->count++];
	*link = (struct link){ *function, 0, has_unknown_jump(function) };
	FOR_EACH (const struct jump, jump, jumps) {
		struct function next;

		link->jump_address = jump->address;
		if (jump->instruction.operation != OP_JUMP_UNKNOWN &&
		    find_target(search, function->module, &jump->instruction, &next))
			follow(search, &next);
	}
	chain->count--;
}

static bool find_entered(const struct search *search, const struct code_address *caller,
			 struct function *entered)
{
	uint64_t return_address = caller->address + 1;
	uint8_t code[ARCH_CALL_BYTES];
	struct instruction call;

	return module_read_code(caller->module, return_address - sizeof(code), code,
				sizeof(code)) == sizeof(code) &&
	       arch_decode_call(code, return_address, &call) &&
	       find_target(search, caller->module, &call, entered);
}

static struct hidden_frames restore(struct search *search, const struct code_address *caller)
{
	struct hidden_frames hidden = { 0 };
	struct chain *chain = &search->certain;
	struct function entered;

	if (!find_entered(search, caller, &entered) || is_same(&entered, &search->goal))
		return hidden;
	follow(search, &entered);
	/* Whatever way it went on, the function that was called did run, if it has a way on. */
	if (!search->found || search->visits > MAX_VISITS)
		*chain = (struct chain){ jumps_of(&entered)->len > 0, { { .function = entered } } };
	for (size_t i = 0; i < chain->count; i++) {
		const struct link *link = &chain->links[i];

		if (is_piece_of_same(&link->function,
				     i + 1 < chain->count ? &link[1].function : &search->goal))
			continue;
		hidden.frames[hidden.count++] = (struct hidden_frame){
			.module = link->function.module,
			.address = link->jump_address ? link->jump_address
						      : link->function.range.start,
			.is_entry = !link->jump_address,
		};
	}
	return hidden;
}

/* A caller and its callee, which are the key, and what lies between them. */
struct call {
	struct code_address caller;
	struct code_address callee;
	struct hidden_frames hidden;
};

static guint hash_call(const void *key)
{
	const struct call *call = key;

	return hash_mix(hash_mix(0, call->caller.address), call->callee.address);
}

static gboolean calls_equal(const void *left, const void *right)
{
	const struct call *a = left, *b = right;

	return a->caller.module == b->caller.module && a->caller.address == b->caller.address &&
	       a->callee.module == b->callee.module && a->callee.address == b->callee.address;
}

static struct hidden_frames search_between(struct space *space, const struct code_address *caller,
					   const struct code_address *callee)
{
	struct search search = { .space = space };

	if (!module_is_intact(caller->module) || !module_is_intact(callee->module) ||
	    imports_is_stub(callee->module, callee->address))
		return (struct hidden_frames){ 0 };
	/* musl's inner functions have no bounds on record, but the one called is known. */
	if (!function_at(callee->module, callee->address, &search.goal))
		search.goal.range = (struct range){ callee->address, callee->address + 1 };
	return restore(&search, caller);
}

struct hidden_frames tail_calls_between(struct space *space, const struct code_address *caller,
					const struct code_address *callee)
{
	struct call call = { .caller = *caller, .callee = *callee };
	const struct call *known;

	if (caller->exact || !caller->module || !callee->module)
		return call.hidden;
	if (!space->tail_calls)
		space->tail_calls = g_hash_table_new_full(hash_call, calls_equal, g_free, NULL);
	known = g_hash_table_lookup(space->tail_calls, &call);
	if (known)
		return known->hidden;
	call.hidden = search_between(space, caller, callee);
	g_hash_table_add(space->tail_calls, g_memdup2(&call, sizeof(call)));
	return call.hidden;
}
