/*
 * Follows the code from a place for a little way. That shows whether it soon tries to take a lock,
 * and whether it comes back to that place having done nothing but wait.
 */
#include "base/patterns.h"
#include "symbols/code.h"
#include "symbols/imports.h"
#include "symbols/space.h"
#include "symbols/symtab.h"

#define MOST_STEPS 24
#define MOST_BRANCHES 4
#define TICKET_REACH_BYTES 48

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

/* What one way round a loop has done. */
struct lap {
	int steps;
	int branches;
	struct effect sum;
	bool swaps_variable; /* one at a fixed address */
	bool calls_trylock;
	bool calls_others;
};

struct loop_search {
	struct module *module;
	uint64_t start;
	bool is_leaf; /* else `start` follows a call */
};

static struct effect effect_at(struct module *module, uint64_t address)
{
	uint8_t code[ARCH_MAX_INSTRUCTION_BYTES];

	return arch_effect(code, module_read_code(module, address, code, sizeof(code)));
}

static void add_step(struct lap *lap, const struct instruction *step, struct effect effect)
{
	lap->sum.is_pause |= effect.is_pause;
	lap->sum.is_swap |= effect.is_swap;
	lap->sum.is_work |= effect.is_work;
	lap->sum.loads |= effect.loads;
	lap->sum.written |= effect.written;
	lap->sum.addresses |= effect.addresses;
	lap->swaps_variable |= effect.is_compared && step->variable;
}

/* A loop whose addresses change is a search. A pause tells all, as a backoff may count and load. */
static enum loop judge_lap(const struct loop_search *search, const struct lap *lap)
{
	const struct effect *sum = &lap->sum;

	if (lap->calls_others)
		return lap->swaps_variable ? LOOP_RETRIES : LOOP_NONE;
	if (lap->calls_trylock || (sum->is_swap && (sum->is_pause || !sum->is_work)))
		return LOOP_FOR_LOCK;
	if (lap->swaps_variable)
		return LOOP_RETRIES;
	return search->is_leaf && (sum->is_pause || (sum->loads && !sum->is_work &&
						     !(sum->written & sum->addresses)))
		       ? LOOP_WAITS
		       : LOOP_NONE;
}

static enum loop follow(const struct loop_search *search, uint64_t address, struct lap lap)
{
	struct instruction next;

	while (lap.steps++ < MOST_STEPS && code_decode(search->module, address, &next)) {
		bool is_call = next.operation >= OP_CALL && next.operation <= OP_CALL_UNKNOWN;
		enum loop loop = LOOP_NONE;

		if (!is_call)
			add_step(&lap, &next, effect_at(search->module, address));
		address = next.operation == OP_JUMP ? (uint64_t)next.value
						    : address + next.size_bytes;
		if (next.operation == OP_BRANCH && (uint64_t)next.value == search->start)
			loop = judge_lap(search, &lap);
		else if (next.operation == OP_BRANCH && lap.branches++ < MOST_BRANCHES)
			loop = follow(search, next.value, lap);
		if (loop != LOOP_NONE)
			return loop;
		if (next.operation == OP_CALL && is_trylock(search->module, next.value))
			lap.calls_trylock = true;
		else if (is_call)
			lap.calls_others |= search->is_leaf || address != search->start;
		else if (next.operation != OP_JUMP && !instruction_goes_on(&next))
			return LOOP_NONE;
		if (address == search->start)
			return judge_lap(search, &lap);
	}
	return LOOP_NONE;
}

/* A ticket lock draws its number just before its loop. */
static bool follows_ticket(struct module *module, uint64_t address)
{
	for (uint64_t back = 1; back <= TICKET_REACH_BYTES && back < address; back++)
		if (effect_at(module, address - back).is_ticket)
			return true;
	return false;
}

enum loop space_find_loop(struct space *space, const struct frame *frame, bool is_leaf)
{
	struct loop_search search = { space_module_of(space, frame), frame->offset + !is_leaf,
				      is_leaf };
	enum loop loop =
		search.module ? follow(&search, search.start, (struct lap){ 0 }) : LOOP_NONE;

	if (loop == LOOP_WAITS &&
	    (leads_to_attempt(search.module, search.start, MOST_STEPS, MOST_BRANCHES) ||
	     follows_ticket(search.module, search.start)))
		return LOOP_FOR_LOCK;
	return loop;
}
