#include "resolve/catalog/unwinding.h"

#include "resolve/catalog/stacks.h"
#include "runtimes/vm.h"

struct lesson {
	struct teacher teacher;
	uint64_t salted_image;
	struct vm *vm; /* or NULL */
	bool has_answer;
};

static void teach(void *context, uint64_t frame, struct rule rule)
{
	struct lesson *lesson = context;

	lesson->teacher.teach_rule(lesson->teacher.context, rule_key(lesson->salted_image, frame),
				   rule);
	lesson->has_answer = true;
}

static bool explain(void *context, uint64_t frame, struct rule *rule, uint32_t *check)
{
	struct lesson *lesson = context;
	union {
		struct guard guard;
		struct rule as_rule;
	} found = { 0 };

	if (!lesson->vm || !lesson->vm->methods->explain_code ||
	    !lesson->vm->methods->explain_code(lesson->vm, frame, rule, &found.guard))
		return false;
	if (rule->flags & RULE_FLAG_GUARDED)
		lesson->teacher.teach_rule(lesson->teacher.context,
					   guard_key(rule_key(lesson->salted_image, frame)),
					   found.as_rule);
	*check = found.guard.check;
	lesson->has_answer = true;
	return true;
}

void unwinding_teach_vm(struct teacher teacher, struct vm *vm, uint64_t salted_image)
{
	const struct vm_layout *layout = vm_layout(vm);

	if (layout)
		teacher.teach_vm(teacher.context, salted_image, layout);
}

/* False if nothing can be said of the first frame. */
static bool unwind(const struct unwinder *unwinder, struct raw_stack *stack, struct vm *vm,
		   uint64_t salted_image, struct cursor from, const struct stack_copy *copy)
{
	struct lesson lesson = { .teacher = unwinder->teacher,
				 .salted_image = salted_image,
				 .vm = vm };
	struct space *space = stacks_space(stack);

	unwinding_teach_vm(unwinder->teacher, vm, salted_image);
	stack->is_whole =
		space && space_unwind(space, from, copy, unwinder->max_frames, stack->addresses,
				      (struct unwind_help){ teach, explain, &lesson });
	return lesson.has_answer;
}

static void locate_frames(struct raw_stack *stack, const struct stack_record *record,
			  const struct script *script)
{
	struct space *space = stacks_space(stack);

	stack->is_whole = record->whole;
	for (uint32_t i = 0; (stack->is_kernel || space) && i < record->depth; i++) {
		struct code_address place = { .address = record->frames[i] };

		if (space)
			place = space_locate(space, record->frames[i]);
		place.sp = script ? script->native_sps[i] : 0;
		g_array_append_val(stack->addresses, place);
	}
}

static void finish_copy(const struct unwinder *unwinder, struct raw_stack *stack, struct vm *vm,
			const struct copy_record *record, size_t size_bytes)
{
	struct stack_copy copy = { record->address, size_bytes - sizeof(*record), record + 1 };

	/* Without a rule of some kind, that frame would cost a copy at every event. */
	if (!unwind(unwinder, stack, vm, record->salted_image, record->cursor, &copy))
		unwinder->teacher.teach_rule(unwinder->teacher.context,
					     rule_key(record->salted_image, record->cursor.frame),
					     (struct rule){ .kind = RULE_CUT });
}

void unwinding_add_record(const struct unwinder *unwinder, const struct record_header *record,
			  size_t size_bytes)
{
	const struct stack_record *known = (const void *)record;
	g_autofree struct script *script = NULL;
	struct raw_stack *stack;
	struct vm *vm;

	if (catalog_stack(unwinder->catalog, record->id))
		return;
	script = catalog_take_script(unwinder->catalog, record->id);
	stack = catalog_add_stack(unwinder->catalog, record);
	vm = vm_of(stacks_space(stack), record->time_ns);
	locate_frames(stack, known, script);
	if (record->kind == RECORD_COPY)
		finish_copy(unwinder, stack, vm, (const void *)record, size_bytes);
	stack->is_whole &= script || !known->has_script;
	if (vm)
		vm_name_stack(vm, &stack->addresses, script, &stack->is_whole);
}

void unwinding_add_peek(const struct unwinder *unwinder, const struct thread_snapshot *snapshot,
			uint64_t time_ns, const struct stack_copy *copy,
			const struct script *script)
{
	struct record_header header = { RECORD_COPY, snapshot->pid, snapshot->sleep_id, time_ns };
	struct raw_stack *stack = catalog_add_stack(unwinder->catalog, &header);
	struct vm *vm = vm_of(stacks_space(stack), time_ns);

	unwind(unwinder, stack, vm, snapshot->salted_image, snapshot->cursor, copy);
	if (vm)
		vm_name_stack(vm, &stack->addresses, script, &stack->is_whole);
}
