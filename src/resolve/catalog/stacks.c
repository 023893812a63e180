/*
 * A user stack is named by the symbols, and then read by the runtimes, which say what kind of lock
 * it waits for and which frames are *plumbing*: those of locks and libraries, which no summary
 * shows as the caller. A kernel stack is named from kallsyms, and loses the frames of lockprof's
 * own hooks.
 */
#include "resolve/catalog/stacks.h"

#include "profile/names.h"

static void name_kernel_frames(struct raw_stack *stack, const struct kernel_symbols *symbols)
{
	bool has_named_frame = false;

	for (guint i = 0; i < stack->addresses->len; i++) {
		uint64_t address = g_array_index(stack->addresses, struct code_address, i).address;
		struct frame frame = { .kind = FRAME_KERNEL, .module = "kernel" };
		struct kernel_symbol symbol;

		/*
		 * All but a sample's leaf are return addresses, which may lie past their function.
		 */
		if (kernel_symbols_find(symbols, address - !!i, &symbol)) {
			frame.function = symbol.name;
			frame.module = symbol.module;
			frame.offset = address - symbol.start;
		}
		frame.plumbing = kernel_frame_is_plumbing(frame.function);
		/* Under fexit, the program and its trampoline come before the function itself. */
		if (!has_named_frame && frame.function &&
		    g_str_has_prefix(frame.function, "mutex_"))
			g_array_set_size(stack->frames, 0);
		has_named_frame |= frame.function != NULL;
		/*
		 * BPF programs are newer than the symbols, and are all that lies before these,
		 * unless an interrupt landed on one.
		 */
		if (kernel_frame_is_tracer(frame.function))
			g_array_set_size(stack->frames,
					 kernel_frames_in_interrupt(stacks_frames(stack),
								    stacks_depth(stack)));
		else if (kernel_symbols_count(symbols))
			g_array_append_val(stack->frames, frame);
	}
	stack->blocking = kernel_frames_blocking(stacks_frames(stack), stacks_depth(stack));
	if (stack->is_nap && stack->blocking == BLOCKING_NETWORK)
		stack->blocking = BLOCKING_SLEEP;
	stack->is_readers = kernel_frames_are_readers(stacks_frames(stack), stacks_depth(stack));
}

static void name_user_frames(struct raw_stack *stack, bool reads_sources)
{
	struct space *space = stacks_space(stack);

	if (space)
		(reads_sources ? space_symbolize : space_name_functions)(
			space, (const struct code_address *)(void *)stack->addresses->data,
			stack->addresses->len, stack->frames);
	stack->class = runtimes_read_stack(space, stack->frames);
}

/*
 * Returns the name of the first frame that is not plumbing. If all are, a kernel stack gives the
 * caller of the lock, and a user stack, which is then of a runtime's own thread, that runtime's
 * outermost function.
 */
static char *find_site(const struct raw_stack *stack)
{
	const struct frame *frames = stacks_frames(stack), *site = NULL;

	for (size_t i = 0; i < stacks_depth(stack); i++) {
		if (!frames[i].plumbing)
			return name_of_frame(&frames[i], false);
		if (stack->is_kernel && !site && !kernel_frame_is_lock(frames[i].function))
			site = &frames[i];
		if (!stack->is_kernel && frames[i].function &&
		    (!site || frames[i].module == site->module))
			site = &frames[i];
	}
	return site ? name_of_frame(site, false) : NULL;
}

struct raw_stack *stacks_name(struct raw_stack *stack, const struct kernel_symbols *kernel_symbols)
{
	if (!stack || stack->frames)
		return stack;
	stack->frames =
		g_array_sized_new(false, false, sizeof(struct frame), stack->addresses->len);
	if (stack->is_kernel)
		name_kernel_frames(stack, kernel_symbols);
	else
		name_user_frames(stack, true);
	stack->site = find_site(stack);
	return stack;
}

struct raw_stack stacks_sketch(const struct raw_stack *user_stack, bool reads_sources)
{
	struct raw_stack sketch = { .entry = user_stack->entry,
				    .addresses = user_stack->addresses };

	sketch.frames =
		g_array_sized_new(false, false, sizeof(struct frame), sketch.addresses->len);
	name_user_frames(&sketch, reads_sources);
	return sketch;
}

struct raw_stack *stacks_cut_callers(struct catalog *catalog, const struct raw_stack *user_stack)
{
	const struct process *process = user_stack->entry.process;
	struct record_header header = { RECORD_COPY, process ? process->pid : 0,
					hash_mix(RECORD_COPY, user_stack->entry.id) | 1,
					process ? process->since_ns : 0 };
	struct raw_stack *cut = catalog_stack(catalog, header.id);
	size_t depth = 0;

	if (cut)
		return cut;
	while (depth < stacks_depth(user_stack) && stacks_frames(user_stack)[depth].plumbing)
		depth++;
	cut = catalog_add_stack(catalog, &header);
	cut->frames = g_array_new(false, false, sizeof(struct frame));
	g_array_append_vals(cut->frames, stacks_frames(user_stack), depth);
	cut->class = user_stack->class;
	cut->place_flags = PLACE_KNOWN;
	return cut;
}
