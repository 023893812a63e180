/* States are compared by their bytes, so whatever is not in use is kept zero. */
#include "symbols/go_pointers.h"

enum {
	ROOT_UNKNOWN,
	ROOT_PROGRAM,
	ROOT_STACK,
	FIRST_STEP_ROOT
};

static const struct go_pointer unknown;

static bool is_same(struct go_pointer a, struct go_pointer b)
{
	return a.root && !memcmp(&a, &b, sizeof(a));
}

static bool is_at(struct go_pointer pointer, uint32_t root)
{
	return pointer.root == root && !pointer.loads;
}

static struct go_pointer plus(struct go_pointer pointer, uint32_t offset)
{
	pointer.offsets[pointer.loads] += offset;
	return pointer;
}

/* An unknown pointer becomes a root when it is first used, so that its copies are known. */
static struct go_pointer use(struct go_pointers *state, uint8_t reg, uint32_t root)
{
	if (reg >= GO_REGISTERS)
		return (struct go_pointer){ .root = reg == GO_BASE_STACK ? ROOT_STACK
									 : ROOT_PROGRAM };
	if (!state->registers[reg].root)
		state->registers[reg].root = root;
	return state->registers[reg];
}

static uint32_t find_slot(const struct go_pointers *state, uint32_t offset)
{
	uint32_t i = 0;

	while (i < state->slot_count && state->slots[i].offset != offset)
		i++;
	return i;
}

static void set_slot(struct go_pointers *state, uint32_t offset, struct go_pointer pointer)
{
	uint32_t i = find_slot(state, offset);

	if (pointer.root && i < GO_MOST_SLOTS) {
		state->slots[i] = (struct go_slot){ offset, pointer };
		state->slot_count += i == state->slot_count;
	} else if (i < state->slot_count) {
		state->slots[i] = state->slots[--state->slot_count];
		state->slots[state->slot_count] = (struct go_slot){ 0 };
	}
}

static struct go_pointer load(struct go_pointers *state, struct go_pointer address, uint32_t root)
{
	struct go_pointer fresh = { .root = root };
	uint32_t slot;

	if (!is_at(address, ROOT_STACK))
		return address.loads++ < GO_MOST_LOADS ? address : unknown;
	slot = find_slot(state, address.offsets[0]);
	if (slot < state->slot_count)
		return state->slots[slot].pointer;
	set_slot(state, address.offsets[0], fresh);
	return fresh;
}

static void apply_move(struct go_pointers *state, struct go_move move, uint32_t root)
{
	struct go_pointer address;

	if (move.kind == GO_MOVE_ADDRESS || move.kind == GO_MOVE_LOAD) {
		address = plus(use(state, move.base, root), move.offset);
		state->registers[move.reg] =
			move.kind == GO_MOVE_LOAD ? load(state, address, root) : address;
	} else if (move.kind == GO_MOVE_STORE || move.kind == GO_MOVE_SPOIL) {
		address = plus(use(state, move.base, ROOT_UNKNOWN), move.offset);
		if (is_at(address, ROOT_STACK))
			set_slot(state, address.offsets[0],
				 move.kind == GO_MOVE_STORE ? use(state, move.reg, root) : unknown);
	}
}

static void drop_hold(struct go_pointers *state, uint32_t index)
{
	state->hold_count--;
	memmove(&state->holds[index], &state->holds[index + 1],
		(state->hold_count - index) * sizeof(struct go_hold));
	state->holds[state->hold_count] = (struct go_hold){ 0 };
}

static void note_release(struct go_pointers *state, struct go_pointer lock)
{
	state->released = !state->has_released || is_same(state->released, lock) ? lock : unknown;
	state->has_released = true;
}

void go_pointers_release_all(struct go_pointers *state)
{
	while (state->hold_count)
		drop_hold(state, 0);
	note_release(state, unknown);
}

/* Two fields of one object are different locks. Any other two pointers may be to the same one. */
static bool surely_differ(struct go_pointer a, struct go_pointer b)
{
	uint32_t distance = b.offsets[a.loads] - a.offsets[a.loads];

	return distance && is_same(plus(a, distance), b);
}

static void unlock(struct go_pointers *state, struct go_pointer lock)
{
	for (uint32_t i = state->hold_count; i--;) {
		if (is_same(state->holds[i].lock, lock)) {
			drop_hold(state, i);
			return;
		}
	}
	for (uint32_t i = state->hold_count; i--;)
		if (!surely_differ(state->holds[i].lock, lock))
			drop_hold(state, i);
	note_release(state, lock);
}

static void apply_action(struct go_pointers *state, const struct go_step *step, uint32_t root)
{
	struct go_move move = step->moves.moves[0];
	struct go_pointer lock = move.kind == GO_MOVE_ATOMIC
					 ? plus(use(state, move.base, root),
						(uint32_t)move.offset - step->word_offset)
					 : use(state, GO_FIRST_ARGUMENT, root);

	if (step->action == GO_UNLOCKS) {
		unlock(state, lock);
		return;
	}
	if (state->hold_count == GO_MOST_HELD)
		drop_hold(state, 0);
	state->holds[state->hold_count++] = (struct go_hold){ lock, step };
}

/*
 * A step in a loop makes the same root each time. No older pointer with that root is left by then,
 * as the merge with the way into the loop has dropped them.
 */
void go_pointers_step(struct go_pointers *state, const struct go_step *step, uint32_t index)
{
	uint32_t root = FIRST_STEP_ROOT + 2 * index;

	if (step->action == GO_LOCKS || step->action == GO_UNLOCKS)
		apply_action(state, step, root);
	apply_move(state, step->moves.moves[0], root);
	apply_move(state, step->moves.moves[1], root + 1);
	for (int i = 0; i < GO_REGISTERS; i++)
		if (step->spoils_all || step->moves.spoiled >> i & 1)
			state->registers[i] = unknown;
}

static uint32_t count_holds(const struct go_pointers *state, const struct go_hold *hold)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < state->hold_count; i++)
		count += is_same(state->holds[i].lock, hold->lock) &&
			 state->holds[i].step->is_shared == hold->step->is_shared;
	return count;
}

void go_pointers_merge(struct go_pointers *state, const struct go_pointers *other)
{
	for (int i = 0; i < GO_REGISTERS; i++)
		if (!is_same(state->registers[i], other->registers[i]))
			state->registers[i] = unknown;
	for (uint32_t i = state->slot_count; i--;) {
		uint32_t slot = find_slot(other, state->slots[i].offset);

		if (slot == other->slot_count ||
		    !is_same(state->slots[i].pointer, other->slots[slot].pointer))
			set_slot(state, state->slots[i].offset, unknown);
	}
	for (uint32_t i = state->hold_count; i--;)
		if (count_holds(state, &state->holds[i]) > count_holds(other, &state->holds[i]))
			drop_hold(state, i);
	if (other->has_released)
		note_release(state, other->released);
}

uint64_t go_pointers_callee(const struct go_pointers *state, const struct go_step *step)
{
	struct go_move move = step->moves.moves[0];

	return move.kind == GO_MOVE_CALL && is_at(state->registers[move.reg], ROOT_PROGRAM)
		       ? state->registers[move.reg].offsets[0]
		       : 0;
}

/* Whether `pointer` is reached from `from` by adding to it, and then by any further loads. */
static bool leads_to(struct go_pointer from, struct go_pointer pointer)
{
	return from.root == pointer.root && from.loads <= pointer.loads &&
	       !memcmp(from.offsets, pointer.offsets, from.loads * sizeof(*from.offsets));
}

/* The slot that leaves the fewest loads is best, since the heap may have changed. */
struct go_path go_pointers_path(const struct go_pointers *state, struct go_pointer pointer)
{
	const struct go_slot *best = NULL;
	struct go_path path = { .loads = pointer.loads };

	for (const struct go_slot *slot = state->slots; slot < state->slots + state->slot_count;
	     slot++)
		if (leads_to(slot->pointer, pointer) &&
		    (!best || slot->pointer.loads > best->pointer.loads))
			best = slot;
	if (pointer.root < FIRST_STEP_ROOT && (!best || !best->pointer.loads)) {
		path.start = pointer.root == ROOT_PROGRAM ? GO_FROM_PROGRAM
			     : pointer.root == ROOT_STACK ? GO_FROM_FRAME
							  : GO_FROM_NOWHERE;
		memcpy(path.offsets, pointer.offsets, sizeof(pointer.offsets));
	} else if (best) {
		uint32_t done = best->pointer.loads;

		path = (struct go_path){ GO_FROM_FRAME,
					 pointer.loads - done + 1,
					 { best->offset } };
		memcpy(path.offsets + 1, pointer.offsets + done,
		       path.loads * sizeof(*path.offsets));
		path.offsets[1] -= best->pointer.offsets[done];
	}
	return path;
}
