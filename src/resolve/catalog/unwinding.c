/*
 * The kernel side sends a copy of the stack when it has no rule for a frame. That copy is unwound
 * here, and each rule that this takes is written back, so the next such stack needs no copy. A
 * virtual machine gives the rules for the code that it has generated.
 */
#include "resolve/catalog/unwinding.h"

#include "resolve/catalog/stacks.h"
#include "runtimes/vm.h"

/* One unwinding, as its callbacks see it. */
struct walk {
	struct catalog *catalog;
	uint64_t salted_image;
	struct vm *vm;		     /* or NULL */
	const struct script *script; /* or NULL */
	bool has_answer;
};

static void write_rule_at(const struct catalog *catalog, uint64_t key, struct rule rule)
{
	catalog->answers.write_rule(catalog->answers.context, key, rule);
}

static void on_rule(void *context, uint64_t frame, struct rule rule)
{
	struct walk *walk = context;

	write_rule_at(walk->catalog, rule_key(walk->salted_image, frame), rule);
	walk->has_answer = true;
}

static bool explain(void *context, uint64_t frame, struct rule *rule, uint32_t *check)
{
	struct walk *walk = context;
	union {
		struct guard guard;
		struct rule as_rule;
	} found = { 0 };

	if (!walk->vm || !walk->vm->reader->explain_code ||
	    !walk->vm->reader->explain_code(walk->vm, frame, rule, &found.guard))
		return false;
	if (rule->flags & RULE_FLAG_GUARDED)
		write_rule_at(walk->catalog, guard_key(rule_key(walk->salted_image, frame)),
			      found.as_rule);
	*check = found.guard.check;
	walk->has_answer = true;
	return true;
}

/* What the kernel side noted at the time is surer than what memory says now. */
static uint64_t label(void *context, uint64_t fp, uint64_t v8_context, uint64_t function)
{
	const struct walk *walk = context;
	const struct script *script = walk->script;

	for (uint32_t i = 0; script && i < MIN(script->depth, SCRIPT_FRAMES); i++)
		if (script->frames[i].anchor == (uint32_t)fp)
			return script->frames[i].code;
	return walk->vm->reader->label_frame(walk->vm, v8_context, function);
}

/* False if nothing can be said of the first frame. */
static bool unwind(struct catalog *catalog, struct raw_stack *stack, struct vm *vm,
		   uint64_t salted_image, struct cursor from, const struct stack_copy *copy,
		   const struct script *script)
{
	struct walk walk = { catalog, salted_image, .vm = vm, .script = script };
	struct unwind_help help = { on_rule, explain, &walk, label,
				    vm ? vm->with_generated_code : NULL };
	const struct vm_layout *layout = vm_layout(vm);
	struct space *space = stacks_space(stack);

	if (layout)
		catalog->answers.write_vm(catalog->answers.context, salted_image, layout);
	stack->is_whole = space && space_unwind(space, from, copy, catalog->max_frames,
						stack->addresses, help);
	return walk.has_answer;
}

static void locate_frames(struct raw_stack *stack, const struct stack_record *record,
			  const struct script *script)
{
	struct space *space = stacks_space(stack);

	stack->is_whole = record->whole;
	stack->is_nap = stack->is_kernel && record->is_nap;
	for (uint32_t i = 0; (stack->is_kernel || space) && i < record->depth; i++) {
		struct code_address place = { .address = record->frames[i] };

		if (space)
			place = space_locate(space, record->frames[i]);
		place.sp = script ? script->native_sps[i] : 0;
		g_array_append_val(stack->addresses, place);
	}
}

static void finish_copy(struct catalog *catalog, struct raw_stack *stack, struct vm *vm,
			const struct copy_record *record, size_t size_bytes,
			const struct script *script)
{
	struct stack_copy copy = { record->address, size_bytes - sizeof(*record), record + 1 };

	/* Without a rule of some kind, that frame would cost a copy at every event. */
	if (!unwind(catalog, stack, vm, record->salted_image, record->cursor, &copy, script))
		write_rule_at(catalog, rule_key(record->salted_image, record->cursor.frame),
			      (struct rule){ .kind = RULE_CUT });
}

void unwinding_add_record(struct catalog *catalog, const struct record_header *record,
			  size_t size_bytes)
{
	const struct stack_record *known = (const void *)record;
	g_autofree struct script *script = NULL;
	struct raw_stack *stack;
	struct vm *vm;

	if (catalog_stack(catalog, record->id))
		return;
	script = catalog_take_script(catalog, record->id);
	stack = catalog_add_stack(catalog, record);
	vm = vm_of(stacks_space(stack), record->time_ns);
	locate_frames(stack, known, script);
	if (record->kind == RECORD_COPY)
		finish_copy(catalog, stack, vm, (const void *)record, size_bytes, script);
	stack->is_whole &= script || !known->has_script;
	if (vm)
		vm_name_stack(vm, &stack->addresses, script, &stack->is_whole);
}

void unwinding_add_peek(struct catalog *catalog, const struct thread_snapshot *snapshot,
			uint64_t time_ns, const struct stack_copy *copy,
			const struct script *script)
{
	struct record_header header = { RECORD_COPY, snapshot->pid, snapshot->sleep_id, time_ns };
	struct raw_stack *stack = catalog_add_stack(catalog, &header);
	struct vm *vm = vm_of(stacks_space(stack), time_ns);

	unwind(catalog, stack, vm, snapshot->salted_image, snapshot->cursor, copy, script);
	if (vm)
		vm_name_stack(vm, &stack->addresses, script, &stack->is_whole);
}
