/*
 * Follows every way through a function, block by block, until what is known at the end of each
 * block no longer changes. go_pointers.c has the effect of each step.
 *
 * A deferred Unlock is a small function of its own, which is called on the way out. So it is found
 * in the same way as any other callee that unlocks for its caller.
 */
#include "symbols/go_locks.h"

#include "base/each.h"
#include "base/patterns.h"
#include "symbols/go_lines.h"
#include "symbols/go_pointers.h"
#include "symbols/space.h"

#define MOST_BLOCKS 2048
#define MOST_ROUNDS 32
/* A callee, the wrapper of what it defers or starts, and the function in that. */
#define CALLEE_DEPTH 3
/* In the table of methods of a sync.Locker. */
#define ITAB_UNLOCK_OFFSET 32
#define MOST_REMEMBERED 65536

/* What a function's own code does. */
struct summary {
	bool locks;
	bool unlocks;
	GArray *functions; /* the addresses of those that it calls, defers or starts */
};

struct go_locks {
	struct module *module;
	GHashTable *summaries; /* by the function's address */
	GHashTable *places;    /* the struct go_held of each address */
	int64_t left_us;       /* see go_locks_allow() */
};

struct block {
	guint first, end; /* indexes of steps */
	GSList *sources;  /* the blocks that lead here */
	struct go_pointers *after;
	uint32_t changed_at, visited_at; /* by the count of visits */
};

struct flow {
	struct go_locks *locks;
	GArray *steps;
	GArray *blocks;
	bool takes_locks;
};

static void destroy_summary(void *data)
{
	struct summary *summary = data;

	g_array_unref(summary->functions);
	g_free(summary);
}

struct go_locks *go_locks_create(struct space *space)
{
	struct go_locks *locks = g_new(struct go_locks, 1);

	*locks = (struct go_locks){ space_program(space),
				    g_hash_table_new_full(NULL, NULL, NULL, destroy_summary),
				    g_hash_table_new_full(NULL, NULL, NULL, g_free), 0 };
	return locks;
}

void go_locks_destroy(struct go_locks *locks)
{
	g_hash_table_unref(locks->summaries);
	g_hash_table_unref(locks->places);
	g_free(locks);
}

static bool is_function(struct module *module, uint64_t address, const char *prefix)
{
	struct go_place place;

	return go_lines_locate(module, address, &place) && place.start == address &&
	       g_str_has_prefix(place.function, prefix);
}

/* A closure that captures nothing is a constant, which points to its function. */
static uint64_t function_named_by(struct module *module, const struct go_step *step)
{
	uint64_t address = step->variable;

	if (!address || is_function(module, address, ""))
		return address;
	return module_read_data(module, address, &address, sizeof(address)) &&
			       is_function(module, address, "")
		       ? address
		       : 0;
}

static const struct summary *summarize(struct go_locks *locks, uint64_t function)
{
	struct summary *summary = g_hash_table_lookup(locks->summaries, GSIZE_TO_POINTER(function));
	g_autoptr(GArray) steps = NULL;

	if (summary)
		return summary;
	summary = g_new0(struct summary, 1);
	summary->functions = g_array_new(false, false, sizeof(uint64_t));
	g_hash_table_insert(locks->summaries, GSIZE_TO_POINTER(function), summary);
	if (is_function(locks->module, function, "runtime."))
		return summary;
	steps = go_steps_decode(locks->module, function);
	FOR_EACH (const struct go_step, step, steps) {
		uint64_t other = step->operation == OP_CALL
					 ? step->target
					 : function_named_by(locks->module, step);

		summary->locks |= step->action == GO_LOCKS;
		summary->unlocks |= step->action == GO_UNLOCKS;
		if (other)
			g_array_append_val(summary->functions, other);
	}
	return summary;
}

/* A function that also locks is taken to leave things as it found them. */
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it.
static bool unlocks_for_caller(struct go_locks *locks, uint64_t function, int depth)
{
	const struct summary *summary = summarize(locks, function);

	if (summary->locks || summary->unlocks)
		return !summary->locks;
	FOR_EACH (const uint64_t, other, summary->functions)
		if (depth > 1 && unlocks_for_caller(locks, *other, depth - 1))
			return true;
	return false;
}

/* Returns the function that a `go` statement starts, which is the last that was named. */
static uint64_t function_started(const struct flow *flow, const struct go_step *call)
{
	const struct go_step *first = (void *)flow->steps->data;
	uint64_t function = 0;

	while (!function && call-- > first)
		function = function_named_by(flow->locks->module, call);
	return function;
}

static bool may_unlock(const struct flow *flow, const struct go_pointers *state,
		       const struct go_step *call)
{
	struct module *module = flow->locks->module;
	uint64_t callee =
		call->operation == OP_CALL ? call->target : go_pointers_callee(state, call);

	if (is_function(module, callee, "runtime.deferreturn"))
		return state->hold_count;
	if (is_function(module, callee, "runtime.newproc"))
		callee = function_started(flow, call);
	return callee && unlocks_for_caller(flow->locks, callee, CALLEE_DEPTH);
}

/*
 * A lock that is made into a Locker, or whose Unlock is made into a value, may be freed anywhere.
 */
static bool hands_out_unlock(struct module *module, const struct go_step *step)
{
	uint64_t function = step->variable;
	struct go_place place;

	if (!function || (!is_function(module, function, "") &&
			  !module_read_data(module, step->variable + ITAB_UNLOCK_OFFSET, &function,
					    sizeof(function))))
		return false;
	return go_lines_locate(module, function, &place) && place.start == function &&
	       patterns_match("sync.(?*Mutex).*Unlock*", place.function);
}

/* Callees are costly to look into, and one that locks for itself has seldom a caller's to free. */
static void run_steps(const struct flow *flow, struct go_pointers *state, guint first, guint end)
{
	for (guint i = first; i < end; i++) {
		const struct go_step *step = &g_array_index(flow->steps, struct go_step, i);

		if (step->spoils_all && !step->action &&
		    (state->hold_count || !flow->takes_locks) && may_unlock(flow, state, step))
			go_pointers_release_all(state);
		if (state->hold_count && hands_out_unlock(flow->locks->module, step))
			go_pointers_release_all(state);
		go_pointers_step(state, step, i);
	}
}

static bool goes_on(const struct go_step *step)
{
	return instruction_goes_on(&(struct instruction){ .operation = step->operation });
}

/* Returns 0 for no jump. One to the entry comes after the stack has grown, and changes nothing. */
static guint jump_target(const GArray *steps, const struct go_step *step)
{
	guint index = go_steps_find(steps, step->target);

	return (step->operation == OP_JUMP || step->operation == OP_BRANCH) && index < steps->len &&
			       g_array_index(steps, struct go_step, index).address == step->target
		       ? index
		       : 0;
}

static struct block *block_of(const struct flow *flow, guint step)
{
	struct block *block = (void *)flow->blocks->data;

	while (block->end <= step)
		block++;
	return block;
}

static void split_into_blocks(struct flow *flow)
{
	const struct go_step *steps = (void *)flow->steps->data;
	g_autofree bool *begins = g_new0(bool, flow->steps->len + 1);
	struct block block = { 0 };

	for (guint i = 0; i < flow->steps->len; i++) {
		begins[jump_target(flow->steps, &steps[i])] = true;
		begins[i + 1] |= steps[i].operation == OP_BRANCH || !goes_on(&steps[i]);
	}
	for (block.end = 1; block.end <= flow->steps->len; block.end++) {
		if (begins[block.end] || block.end == flow->steps->len) {
			g_array_append_val(flow->blocks, block);
			block.first = block.end;
		}
	}
}

static void add_source(struct block *block, struct block *source)
{
	block->sources = g_slist_prepend(block->sources, source);
}

/* A switch's table may lead to any block that nothing else leads to. */
static void link_blocks(struct flow *flow)
{
	g_autoptr(GSList) switches = NULL;

	FOR_EACH (struct block, block, flow->blocks) {
		const struct go_step *last =
			&g_array_index(flow->steps, struct go_step, block->end - 1);
		guint target = jump_target(flow->steps, last);

		if (target)
			add_source(block_of(flow, target), block);
		if (goes_on(last) && block->end < flow->steps->len)
			add_source(block + 1, block);
		if (last->operation == OP_JUMP_TABLE || last->operation == OP_JUMP_UNKNOWN)
			switches = g_slist_prepend(switches, block);
	}
	FOR_EACH (struct block, block, flow->blocks)
		if (block->first && !block->sources)
			block->sources = g_slist_copy(switches);
}

/* Returns false if no way to the block is known yet. */
static bool enter(const struct block *block, struct go_pointers *state)
{
	bool is_reached = !block->first;

	memset(state, 0, sizeof(*state));
	for (const GSList *link = block->sources; link; link = link->next) {
		const struct block *source = link->data;

		if (source->after && is_reached)
			go_pointers_merge(state, source->after);
		else if (source->after)
			memcpy(state, source->after, sizeof(*state));
		is_reached |= !!source->after;
	}
	return is_reached;
}

static bool needs_visit(const struct block *block)
{
	for (const GSList *link = block->sources; link; link = link->next)
		if (((struct block *)link->data)->changed_at >= block->visited_at)
			return true;
	return !block->visited_at;
}

/* Returns false if it does not settle. */
static bool settle(const struct flow *flow)
{
	struct go_pointers state;
	uint32_t visits = 0;
	bool has_changed = true;

	for (int round = 0; has_changed && round < MOST_ROUNDS; round++) {
		has_changed = false;
		FOR_EACH (struct block, block, flow->blocks) {
			if (!needs_visit(block) || !enter(block, &state))
				continue;
			block->visited_at = ++visits;
			run_steps(flow, &state, block->first, block->end);
			// NOLINTNEXTLINE(bugprone-*,cert-*): enter() has zeroed the padding.
			if (block->after && !memcmp(block->after, &state, sizeof(state)))
				continue;
			g_free(block->after);
			block->after = g_memdup2(&state, sizeof(state));
			block->changed_at = visits;
			has_changed = true;
		}
	}
	return !has_changed;
}

/* Gives the state during a step. A callee that is under way has its own frame to tell of it. */
static bool follow(struct flow *flow, guint index, struct go_pointers *state)
{
	const struct go_step *step;

	if (index == flow->steps->len)
		return false;
	split_into_blocks(flow);
	if (flow->blocks->len > MOST_BLOCKS)
		return false;
	link_blocks(flow);
	if (!settle(flow) || !enter(block_of(flow, index), state))
		return false;
	step = &g_array_index(flow->steps, struct go_step, index);
	run_steps(flow, state, block_of(flow, index)->first, index + (step->action == GO_UNLOCKS));
	if (step->is_slow_lock && state->hold_count)
		state->hold_count--;
	/* Other deferred calls may have run before this one. */
	if (step->operation == OP_CALL &&
	    (is_function(flow->locks->module, step->target, "runtime.deferreturn") ||
	     is_function(flow->locks->module, step->target, "runtime.gopanic")))
		state->hold_count = 0;
	return true;
}

static struct go_held *work_out(struct go_locks *locks, uint64_t address, bool takes_locks)
{
	g_autoptr(GArray) steps = go_steps_decode(locks->module, address);
	g_autoptr(GArray) blocks = g_array_new(false, false, sizeof(struct block));
	struct flow flow = { locks, steps, blocks, takes_locks };
	struct go_pointers state;
	struct go_held *held;

	if (!follow(&flow, go_steps_find(steps, address), &state))
		state = (struct go_pointers){ .has_released = true };
	held = g_malloc(sizeof(*held) + state.hold_count * sizeof(*held->locks));
	*held = (struct go_held){ state.has_released, go_pointers_path(&state, state.released),
				  state.hold_count };
	for (uint32_t i = 0; i < held->count; i++)
		held->locks[i] =
			(struct go_held_lock){ go_pointers_path(&state, state.holds[i].lock),
					       state.holds[i].step->is_shared,
					       state.holds[i].step->call };
	FOR_EACH (struct block, block, blocks) {
		g_slist_free(block->sources);
		g_free(block->after);
	}
	return held;
}

static struct go_held *add_place(struct go_locks *locks, uint64_t address,
				 const struct go_place *place, bool must_lock)
{
	const struct summary *summary = summarize(locks, place->start);
	struct go_held *held;

	if (must_lock && !summary->locks)
		return NULL;
	held = g_str_has_prefix(place->function, "runtime.")
		       ? g_new0(struct go_held, 1)
		       : work_out(locks, address, summary->locks);
	g_hash_table_insert(locks->places, GSIZE_TO_POINTER(address), held);
	return held;
}

static const struct go_held *look_up(struct go_locks *locks, uint64_t address, bool must_lock)
{
	struct go_held *held = g_hash_table_lookup(locks->places, GSIZE_TO_POINTER(address));
	struct go_place place;
	int64_t began_us;

	if (held || !locks->module || locks->left_us <= 0 ||
	    g_hash_table_size(locks->places) == MOST_REMEMBERED ||
	    !go_lines_locate(locks->module, address, &place))
		return held;
	began_us = g_get_monotonic_time();
	held = add_place(locks, address, &place, must_lock);
	locks->left_us -= g_get_monotonic_time() - began_us;
	return held;
}

void go_locks_allow(struct go_locks *locks, int64_t time_us)
{
	locks->left_us = time_us;
}

const struct go_held *go_locks_held_at(struct go_locks *locks, uint64_t address)
{
	return look_up(locks, address, false);
}

const struct go_held *go_locks_taken_at(struct go_locks *locks, uint64_t address)
{
	return look_up(locks, address, true);
}
