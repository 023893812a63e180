/*
 * V8's code is either generated as the program runs, or is among the builtins, which are in its
 * file but have no call frame information. All of it has one rule, which follows the frame pointer.
 * A frame is then labelled by its function, whichever tier runs it: see bpf/abi/v8.h.
 */
#include "runtimes/node/v8_vm.h"

#include "runtimes/node/v8_names.h"

struct v8 {
	struct vm vm;
	struct v8_constants constants;
	struct v8_names *names;
};

static struct v8_heap heap_of(const struct vm *vm)
{
	return (struct v8_heap){ &((const struct v8 *)vm)->constants, vm->memory };
}

static struct vm *open_vm(struct space *space)
{
	const struct module *module = v8_find_module(space);
	struct v8 *v8 = module ? g_new0(struct v8, 1) : NULL;

	if (!v8)
		return NULL;
	v8->vm.with_generated_code = module;
	v8->names = v8_names_create();
	return &v8->vm;
}

static void destroy(struct vm *vm)
{
	v8_names_destroy(((struct v8 *)vm)->names);
	g_free(vm);
}

static void find_layout(struct vm *vm)
{
	struct v8 *v8 = (struct v8 *)vm;
	enum v8_support support = v8_read_constants(vm->space, vm->memory, &v8->constants);

	if (support == V8_KNOWN) {
		vm->layout.v8 = v8->constants.layout;
		vm->layout.kind = VM_V8;
	} else if (support == V8_UNKNOWN && vm_fails_for_good(vm)) {
		vm_give_up(vm, "this Node",
			   "for the names of JavaScript functions, run it with --perf-basic-prof "
			   "--interpreted-frames-native-stack");
	}
}

static bool explain_code(struct vm *vm, G_GNUC_UNUSED uint64_t frame, struct rule *rule,
			 G_GNUC_UNUSED struct guard *guard)
{
	*rule = RULE_OF_V8;
	return vm->layout.kind;
}

/* The thread may have run since its stack was copied, so the context is checked as well. */
static uint64_t label_frame(struct vm *vm, uint64_t context, uint64_t function)
{
	if (!v8_is_object(context) || !v8_is_object(function))
		return 0;
	if (!v8_is_context(heap_of(vm), context))
		return FRAME_METHOD;
	return v8_label(&vm->layout.v8, context, function, remote_word, vm->memory) ?: FRAME_METHOD;
}

static bool is_in_perf_map(struct vm *vm, const struct code_address *place)
{
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct frame));

	space_name_functions(vm->space, place, 1, frames);
	return g_array_index(frames, struct frame, 0).function;
}

/* Generated code without a function is a regular expression, WebAssembly, or a prologue. */
static bool name_code(struct vm *vm, const struct code_address *place,
		      G_GNUC_UNUSED const struct code_address *callee, GPtrArray *frames)
{
	struct frame frame = { .function = "[V8 code]",
			       .module = FRAME_GENERATED,
			       .plumbing = true };

	if (!vm_layout(vm))
		return false;
	if (place->address & FRAME_METHOD)
		frame = v8_names_frame(((struct v8 *)vm)->names, heap_of(vm),
				       place->address & ~FRAME_METHOD);
	else if (is_in_perf_map(vm, place))
		return false;
	g_ptr_array_add(frames, (void *)vm_keep_frame(vm, frame));
	return true;
}

const struct vm_reader v8_reader = {
	.kind = VM_V8,
	.open = open_vm,
	.destroy = destroy,
	.find_layout = find_layout,
	.explain_code = explain_code,
	.label_frame = label_frame,
	.name_code = name_code,
};
