#include "symbols/code.h"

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
	struct location sp_at_call;	/* the highest */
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
		path->sp = moved(path->sp, ARCH_WORD_BYTES);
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
	switch (instruction->operation) {
	case OP_JUMP:
		next = instruction->value;
		break;
	case OP_BRANCH:
		path.address = instruction->value;
		g_array_append_val(walk->pending, path);
		break;
	case OP_JUMP_SLOT:
	case OP_JUMP_TABLE:
	case OP_JUMP_UNKNOWN:
	case OP_RETURN:
	case OP_TRAP:
		return;
	default:
		break;
	}
	path.address = next;
	g_array_append_val(walk->pending, path);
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

static bool make_rule(enum rule_kind kind, int64_t cfa_offset, int64_t fp_offset, struct rule *rule)
{
	if (cfa_offset < ARCH_WORD_BYTES || cfa_offset > MAX_FRAME_BYTES ||
	    cfa_offset % ARCH_WORD_BYTES || fp_offset > 0 || fp_offset < INT16_MIN)
		return false;
	*rule = (struct rule){ .kind = kind, .cfa_offset = cfa_offset, .fp_offset = fp_offset };
	return true;
}

static bool rule_at_return(const struct path *path, struct rule *rule)
{
	struct location cfa = moved(path->sp, ARCH_WORD_BYTES), from = path->fp_loaded_from;
	bool only_borrowed =
		path->fp_saved_at.base == from.base && path->fp_saved_at.offset == from.offset;

	/*
	 * A function keeps at least a word on the stack while it calls, for alignment. Where it
	 * seems not to, the call never returns and the walk has run on into the next function.
	 */
	if (!cfa.base ||
	    (path->sp_at_call.base == cfa.base && path->sp_at_call.offset >= path->sp.offset))
		return false;
	return make_rule(cfa.base == FROM_SP ? RULE_SP : RULE_FP, cfa.offset,
			 from.base == cfa.base && !only_borrowed ? from.offset - cfa.offset : 0,
			 rule);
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

/* The walk began at the entry, where the CFA is one word above sp. */
static bool rule_after_entry(const struct path *path, struct rule *rule)
{
	int64_t fp_offset = 0;

	if (path->fp_saved_at.base == FROM_SP)
		fp_offset = path->fp_saved_at.offset - ARCH_WORD_BYTES;
	/* A frame pointer is surer: hand-written code, such as V8's, pushes and pops in loops. */
	if (fp_offset && path->fp.base == FROM_SP && path->fp.offset == path->fp_saved_at.offset)
		return make_rule(RULE_FP, ARCH_WORD_BYTES - path->fp.offset, fp_offset, rule);
	if (path->sp.base == FROM_SP)
		return make_rule(RULE_SP, ARCH_WORD_BYTES - path->sp.offset, fp_offset, rule);
	return path->fp.base == FROM_SP &&
	       make_rule(RULE_FP, ARCH_WORD_BYTES - path->fp.offset, fp_offset, rule);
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
