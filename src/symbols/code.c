/*
 * Works out a frame's layout from machine code. A walk follows each branch, and tracks where the
 * stack pointer, the frame pointer and their saved copies are, relative to where it began. The
 * first path that reaches its goal gives the rule.
 */
#include "symbols/code.h"

#include "symbols/frame_layout.h"

#define MAX_STEPS 4096
#define MAX_FRAME_BYTES (1 << 24)
#define WINDOW_BYTES 512

/* A stack address, as an offset from what sp or fp held where the walk began. */
struct location {
	enum {
		UNKNOWN,
		FROM_SP,
		FROM_FP
	} base;
	int64_t offset;
};

/* One way through the code. */
struct path {
	uint64_t address;
	struct location sp;
	struct location fp;
	struct location fp_saved_at;	/* where the walk first saw fp stored */
	struct location fp_loaded_from; /* where it last saw fp fetched */
	struct location link_saved_at;	/* the same two for the link register */
	struct location link_loaded_from;
	struct location sp_at_call; /* the highest */
};

struct walk {
	struct module *module;
	struct range bounds;
	GArray *pending; /* of struct path */
	GHashTable *seen;
	uint64_t window_address;
	size_t window_bytes;
	uint8_t window[WINDOW_BYTES];
};

bool code_decode(struct module *module, uint64_t address, struct instruction *instruction)
{
	uint8_t code[ARCH_MAX_INSTRUCTION_BYTES];

	return arch_decode(code, module_read_code(module, address, code, sizeof(code)), address,
			   instruction);
}

bool code_is_signal_return(const struct code_address *place)
{
	uint8_t code[ARCH_MAX_INSTRUCTION_BYTES];
	uint64_t address = place->address + !place->exact;

	return arch_is_signal_return(code,
				     module_read_code(place->module, address, code, sizeof(code)));
}

static void walk_begin(struct walk *walk, struct module *module, struct range bounds,
		       struct path first)
{
	*walk = (struct walk){ .module = module, .bounds = bounds };
	walk->pending = g_array_new(FALSE, FALSE, sizeof(struct path));
	walk->seen = g_hash_table_new(NULL, NULL);
	first.sp.base = FROM_SP;
	first.fp.base = FROM_FP;
	g_array_append_val(walk->pending, first);
}

static void walk_end(struct walk *walk)
{
	g_array_unref(walk->pending);
	g_hash_table_unref(walk->seen);
}

static bool walk_decode(struct walk *walk, uint64_t address, struct instruction *instruction)
{
	uint64_t offset = address - walk->window_address;

	if (offset >= walk->window_bytes ||
	    walk->window_bytes - offset < ARCH_MAX_INSTRUCTION_BYTES) {
		walk->window_address = address;
		walk->window_bytes =
			module_read_code(walk->module, address, walk->window, WINDOW_BYTES);
		offset = 0;
	}
	return arch_decode(walk->window + offset, walk->window_bytes - offset, address,
			   instruction);
}

static struct location moved(struct location location, int64_t by)
{
	location.offset += by;
	return location;
}

static void save_fp(struct path *path, struct location at)
{
	if (!path->fp_saved_at.base && path->fp.base == FROM_FP)
		path->fp_saved_at = at;
}

static void load_fp(struct path *path, struct location from)
{
	path->fp_loaded_from = from;
	path->fp.base = UNKNOWN;
}

static void track_stack(struct path *path, const struct instruction *instruction)
{
	struct location operand = moved(path->sp, instruction->value);

	if (instruction->link == LINK_SAVED && !path->link_saved_at.base)
		path->link_saved_at = moved(path->sp, instruction->link_offset);
	else if (instruction->link == LINK_LOADED)
		path->link_loaded_from = moved(path->sp, instruction->link_offset);
	switch (instruction->operation) {
	case OP_PUSH_FP:
		save_fp(path, operand);
		path->sp = operand;
		break;
	case OP_MOVE_SP:
		path->sp = operand;
		break;
	case OP_LOSE_SP:
		path->sp.base = UNKNOWN;
		break;
	case OP_LEAVE:
		path->sp = path->fp;
		__attribute__((fallthrough));
	case OP_POP_FP:
		load_fp(path, path->sp);
		path->sp = moved(path->sp, instruction->value);
		break;
	case OP_SAVE_FP:
		save_fp(path, operand);
		break;
	case OP_LOAD_FP:
		load_fp(path, operand);
		break;
	case OP_FP_FROM_SP:
		path->fp = operand;
		break;
	case OP_SP_FROM_FP:
		path->sp = moved(path->fp, instruction->value);
		break;
	case OP_CALL:
	case OP_CALL_SLOT:
	case OP_CALL_UNKNOWN:
		if (path->sp_at_call.base != path->sp.base ||
		    path->sp_at_call.offset < path->sp.offset)
			path->sp_at_call = path->sp;
		break;
	default:
		break;
	}
}

static void add_successors(struct walk *walk, struct path path,
			   const struct instruction *instruction)
{
	uint64_t next = path.address + instruction->size_bytes;

	track_stack(&path, instruction);
	if (instruction->operation == OP_JUMP || instruction->operation == OP_BRANCH) {
		path.address = instruction->value;
		g_array_append_val(walk->pending, path);
	}
	if (instruction_goes_on(instruction)) {
		path.address = next;
		g_array_append_val(walk->pending, path);
	}
}

/* Gives each reachable instruction once, with the state before it. */
static bool walk_next(struct walk *walk, struct path *path, struct instruction *instruction)
{
	while (walk->pending->len && g_hash_table_size(walk->seen) < MAX_STEPS) {
		*path = g_array_index(walk->pending, struct path, walk->pending->len - 1);
		g_array_set_size(walk->pending, walk->pending->len - 1);
		if (path->address < walk->bounds.start || path->address >= walk->bounds.end ||
		    !g_hash_table_add(walk->seen, GSIZE_TO_POINTER(path->address)) ||
		    !walk_decode(walk, path->address, instruction))
			continue;
		add_successors(walk, *path, instruction);
		return true;
	}
	return false;
}

static bool make_rule(struct frame_layout layout, struct rule *rule)
{
	if (ARCH_CALL_PUSH_BYTES)
		layout.return_offset = -ARCH_CALL_PUSH_BYTES;
	return layout.cfa_offset >= ARCH_CALL_PUSH_BYTES && layout.cfa_offset <= MAX_FRAME_BYTES &&
	       !(layout.cfa_offset % ARCH_WORD_BYTES) && layout.fp_offset <= 0 &&
	       layout.return_offset <= 0 && frame_layout_to_rule(layout, rule);
}

/* Where a register's value was when the walk began: 0 if in itself, as when it is only borrowed. */
static int64_t offset_of_saved(struct location saved_at, struct location loaded_from,
			       struct location cfa)
{
	bool only_borrowed =
		saved_at.base == loaded_from.base && saved_at.offset == loaded_from.offset;

	return loaded_from.base == cfa.base && !only_borrowed ? loaded_from.offset - cfa.offset : 0;
}

static bool rule_at_return(const struct path *path, struct rule *rule)
{
	struct location cfa = moved(path->sp, ARCH_CALL_PUSH_BYTES);
	struct frame_layout layout = {
		.kind = cfa.base == FROM_SP ? RULE_SP : RULE_FP,
		.cfa_offset = cfa.offset,
		.fp_offset = offset_of_saved(path->fp_saved_at, path->fp_loaded_from, cfa),
		.return_offset = offset_of_saved(path->link_saved_at, path->link_loaded_from, cfa),
	};

	/*
	 * A function keeps at least a word on the stack while it calls, for alignment. Where it
	 * seems not to, the call never returns and the walk has run on into the next function.
	 */
	if (!cfa.base ||
	    (path->sp_at_call.base == cfa.base && path->sp_at_call.offset >= path->sp.offset))
		return false;
	return make_rule(layout, rule);
}

bool code_rule_from_return(const struct code_address *place, uint64_t resolver_slot,
			   struct rule *rule)
{
	struct path path = {
		.address = place->address + !place->exact,
		.sp_at_call.base = place->exact ? UNKNOWN : FROM_SP,
	};
	struct instruction instruction;
	bool found = false;
	struct walk walk;

	walk_begin(&walk, place->module, (struct range){ 0, UINT64_MAX }, path);
	while (!found && walk_next(&walk, &path, &instruction)) {
		bool leaves = instruction.operation == OP_JUMP_SLOT;

		if (leaves && (uint64_t)instruction.value == resolver_slot)
			path.sp = moved(path.sp, ARCH_RESOLVER_ARGUMENT_BYTES);
		if (leaves || instruction.operation == OP_RETURN)
			found = rule_at_return(&path, rule);
	}
	walk_end(&walk);
	return found;
}

/* The walk began at the entry, where only what the call pushed lies between sp and the CFA. */
static bool rule_after_entry(const struct path *path, struct rule *rule)
{
	struct frame_layout layout = { 0 };
	bool has_frame_pointer;
	struct location base;

	if (path->fp_saved_at.base == FROM_SP)
		layout.fp_offset = path->fp_saved_at.offset - ARCH_CALL_PUSH_BYTES;
	if (path->link_saved_at.base == FROM_SP)
		layout.return_offset = path->link_saved_at.offset;
	/* A frame pointer is surer: hand-written code, such as V8's, pushes and pops in loops. */
	has_frame_pointer = layout.fp_offset && path->fp.base == FROM_SP &&
			    path->fp.offset == path->fp_saved_at.offset;
	layout.kind = has_frame_pointer || path->sp.base != FROM_SP ? RULE_FP : RULE_SP;
	base = layout.kind == RULE_FP ? path->fp : path->sp;
	layout.cfa_offset = ARCH_CALL_PUSH_BYTES - base.offset;
	return base.base == FROM_SP && make_rule(layout, rule);
}

bool code_rule_from_entry(const struct code_address *place, struct range function,
			  struct rule *rule)
{
	struct path path = { .address = function.start };
	struct instruction instruction;
	bool reached = false;
	struct walk walk;

	walk_begin(&walk, place->module, function, path);
	while (!reached && walk_next(&walk, &path, &instruction))
		reached = place->address - path.address < instruction.size_bytes;
	walk_end(&walk);
	return reached && rule_after_entry(&path, rule);
}
