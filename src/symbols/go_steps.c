/*
 * Most methods of a lock are inlined, as one atomic instruction and a call that is made only if the
 * lock is contended. That call tells which method the instruction before it belongs to.
 */
#include "symbols/go_steps.h"

#include "base/each.h"
#include "base/patterns.h"
#include "symbols/code.h"
#include "symbols/go_lines.h"

#define MOST_FUNCTION_BYTES 65536
/* The slow path may spill every register before its call. */
#define MOST_STEPS_TO_SLOW_PATH 96
#define READER_COUNT_OFFSET 16

static const struct method {
	const char *functions;
	enum go_action action;
	bool is_shared;
	bool is_slow_path;
} methods[] = {
	{ "sync.(?Mutex).Lock sync.(?RWMutex).Lock internal/sync.(?Mutex).Lock", GO_LOCKS, false,
	  false },
	{ "sync.(?Mutex).Unlock sync.(?RWMutex).Unlock internal/sync.(?Mutex).Unlock", GO_UNLOCKS,
	  false, false },
	{ "sync.(?RWMutex).RLock", GO_LOCKS, true, false },
	{ "sync.(?RWMutex).RUnlock", GO_UNLOCKS, true, false },
	{ "sync.(?Mutex).lockSlow internal/sync.(?Mutex).lockSlow", GO_LOCKS, false, true },
	{ "sync.(?Mutex).unlockSlow internal/sync.(?Mutex).unlockSlow", GO_UNLOCKS, false, true },
	{ "sync.runtime_SemacquireRWMutexR sync.runtime_SemacquireMutex", GO_LOCKS, true, true },
	{ "sync.(?RWMutex).rUnlockSlow", GO_UNLOCKS, true, true },
};

guint go_steps_find(const GArray *steps, uint64_t address)
{
	guint low = 0, high = steps->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (g_array_index(steps, struct go_step, middle).address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? low - 1 : steps->len;
}

static const struct method *method_called(struct module *module, const struct go_step *step)
{
	struct go_place callee;

	if (step->operation != OP_CALL || !go_lines_locate(module, step->target, &callee) ||
	    !strstr(callee.function, "sync."))
		return NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
		if (patterns_match(methods[i].functions, callee.function))
			return &methods[i];
	return NULL;
}

static bool keeps_registers(struct module *module, const struct go_step *call)
{
	struct go_place callee;

	return call->operation == OP_CALL && go_lines_locate(module, call->target, &callee) &&
	       (strstr(callee.function, "gcWriteBarrier") ||
		g_str_has_prefix(callee.function, "runtime.duff"));
}

static struct go_step make_step(struct module *module, uint64_t address,
				const struct instruction *instruction)
{
	uint8_t code[ARCH_MAX_INSTRUCTION_BYTES];
	size_t size_bytes = module_read_code(module, address, code, sizeof(code));
	struct go_step step = { address, instruction->operation, instruction->value,
				instruction->variable,
				.moves = go_moves_decode(code, size_bytes, address) };
	struct go_place place;

	for (struct go_move *move = step.moves.moves; move < step.moves.moves + 2; move++)
		if (move->base == GO_BASE_STACK && go_lines_locate(module, address, &place))
			move->offset = (int32_t)((uint32_t)move->offset - place.frame_bytes);
	step.spoils_all = (step.operation == OP_CALL || step.operation == OP_CALL_SLOT ||
			   step.operation == OP_CALL_UNKNOWN) &&
			  !keeps_registers(module, &step);
	return step;
}

/* Searches breadth first for the call of a slow path, with no other call or atomic on the way. */
static struct go_step *find_slow_path(struct module *module, GArray *steps, guint atomic)
{
	guint queue[MOST_STEPS_TO_SLOW_PATH + 2] = { atomic + 1 }, count = 1;

	for (guint i = 0; i < count && count <= MOST_STEPS_TO_SLOW_PATH; i++) {
		struct go_step *step = (struct go_step *)(void *)steps->data + queue[i];
		const struct method *method;

		if (queue[i] >= steps->len || step->moves.moves[0].kind == GO_MOVE_ATOMIC)
			continue;
		method = method_called(module, step);
		if (method && method->is_slow_path)
			return step;
		if (step->operation == OP_JUMP || step->operation == OP_BRANCH)
			queue[count++] = go_steps_find(steps, step->target);
		if (!step->spoils_all &&
		    instruction_goes_on(&(struct instruction){ .operation = step->operation }))
			queue[count++] = queue[i] + 1;
	}
	return NULL;
}

static void find_action(struct module *module, GArray *steps, guint index)
{
	struct go_step *step = &g_array_index(steps, struct go_step, index);
	bool is_inlined = step->moves.moves[0].kind == GO_MOVE_ATOMIC;
	struct go_step *call = is_inlined ? find_slow_path(module, steps, index) : step;
	const struct method *method = call ? method_called(module, call) : NULL;

	if (!method || method->is_slow_path != is_inlined)
		return;
	step->action = method->action;
	step->is_shared = method->is_shared;
	step->word_offset = is_inlined && method->is_shared ? READER_COUNT_OFFSET : 0;
	step->call = call->address;
	call->is_slow_lock = is_inlined && method->action == GO_LOCKS;
}

GArray *go_steps_decode(struct module *module, uint64_t address)
{
	GArray *steps = g_array_new(false, false, sizeof(struct go_step));
	struct instruction next;
	struct go_place place;

	if (!go_lines_locate(module, address, &place) ||
	    place.end - place.start > MOST_FUNCTION_BYTES)
		return steps;
	for (uint64_t at = place.start; at < place.end; at += next.size_bytes) {
		struct go_step step;

		if (!code_decode(module, at, &next))
			return g_array_set_size(steps, 0);
		step = make_step(module, at, &next);
		g_array_append_val(steps, step);
	}
	for (guint i = 0; i < steps->len; i++)
		find_action(module, steps, i);
	return steps;
}
