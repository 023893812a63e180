/*
 * The offsets are from runtime/runtime2.go, chan.go and netpoll.go of each version.
 *
 * Stacks are unwound by the sizes of frames in Go's own table, as the runtime does it. Frame
 * pointers would not do: until Go 1.23 a system call saves none, and a preempted function has yet
 * to set its own.
 */
#include "runtimes/go/go_goroutines.h"

#include "symbols/arch.h"

#define WORD sizeof(uint64_t)
/* These distances are the same in every version. */
#define STATUS_TO_ID 8
#define START_TO_WAITING 16
#define LINK_BEFORE_SYSCALL_SP 16
#define MOST_GOROUTINE_BYTES 336
/* The collector adds this to the status while it scans the stack. */
#define STATUS_SCANNED 0x1000
#define STATUS_PREEMPTED 9
#define STATUS_LEAKED 10
/* Where a call does not push its return address, a signal's handler pushes the link register. */
#define HAS_LINK_REGISTER ARCH_GO_ARGUMENTS_BY_CALLER
#define PUSHED_LINK_BYTES 16
#define CHECKED_FRAMES 3

// clang-format off
static const struct go_layout layouts[] = {
	{ 19, 112, 144, 189, 312, 72, 64, 80, 32, 24 },
	{ 21, 112, 144, 188, 296, 72, 64, 80, 32, 32 },
	{ 22, 112, 144, 191, 296, 72, 64, 80, 32, 32 },
	{ 23, 112, 152, 199, 304, 72, 64, 80, 40, 32 },
	{ 25, 104, 144, 191, 296, 64, 64, 80, 40, 32 },
	{ 26, 104, 144, 191, 304, 64, 72, 88, 40, 32 },
};
// clang-format on

const struct go_layout *go_layout_of(uint32_t version)
{
	const struct go_layout *layout = layouts + G_N_ELEMENTS(layouts) - 1;

	while (layout > layouts && layout->since > version)
		layout--;
	return layout;
}

/* It is the variable of this function that is a slice of goroutines. */
uint64_t go_goroutines_find(struct space *space, struct remote *memory)
{
	g_autoptr(GArray) variables = go_code_list_variables(space, "runtime.forEachG");

	for (guint i = 0; i < variables->len; i++) {
		uint64_t slice = g_array_index(variables, uint64_t, i);
		uint64_t first = remote_word(memory, remote_word(memory, slice));

		if (first && remote_word(memory, first + offsetof(struct go_head, self)) == first)
			return slice;
	}
	return 0;
}

static enum go_status status_of(uint32_t number)
{
	number &= ~STATUS_SCANNED;
	if (number == STATUS_PREEMPTED)
		return GO_RUNNABLE;
	if (number == STATUS_LEAKED)
		return GO_WAITING;
	return number <= GO_WAITING ? number : GO_GONE;
}

struct goroutine go_goroutines_read(const struct go_layout *layout, struct remote *memory,
				    uint64_t address)
{
	union {
		struct go_head head;
		uint64_t words[MOST_GOROUTINE_BYTES / WORD];
		uint8_t bytes[MOST_GOROUTINE_BYTES];
	} g;
	struct goroutine goroutine;

	if (!remote_read(memory, address, &g, sizeof(g)) || g.head.self != address)
		return (struct goroutine){ 0 };
	goroutine = (struct goroutine){
		.address = address,
		.id = g.words[(layout->status + STATUS_TO_ID) / WORD],
		.status = status_of((uint32_t)g.words[layout->status / WORD]),
		.parks = g.bytes[layout->parks],
		.start = g.words[layout->start / WORD],
		.thread = g.head.thread,
		.waiting = g.words[(layout->start + START_TO_WAITING) / WORD],
		.pc = g.head.pc,
		.sp = g.head.sp,
		.link = g.words[(layout->syscall_sp - LINK_BEFORE_SYSCALL_SP) / WORD],
		.stack_low = g.head.stack_low,
		.stack_high = g.head.stack_high,
	};
	if (goroutine.status == GO_IN_SYSCALL) {
		goroutine.sp = g.words[layout->syscall_sp / WORD];
		goroutine.pc = g.words[layout->syscall_sp / WORD + 1];
	}
	return goroutine;
}

static bool is_called_by_signal(const struct go_place *place)
{
	return !strcmp(place->function, "runtime.asyncPreempt") ||
	       !strcmp(place->function, "runtime.sigpanic");
}

struct registers {
	uint64_t pc, sp, link;
};

static void step_out(struct remote *memory, const struct go_place *place, bool is_injected,
		     struct registers *at)
{
	if (!HAS_LINK_REGISTER) {
		at->pc = remote_word(memory, at->sp + place->frame_bytes);
		at->sp += place->frame_bytes + WORD;
		return;
	}
	at->pc = place->frame_bytes ? remote_word(memory, at->sp) : at->link;
	at->sp += place->frame_bytes;
	at->link = is_injected ? remote_word(memory, at->sp) : 0;
	at->sp += is_injected ? PUSHED_LINK_BYTES : 0;
}

/*
 * If a goroutine has gone on to another wait, its old stack pointer may still happen to lead to a
 * return address. But the call before that is then of another function. Only the first frames are
 * checked, as further out a wrapper may have jumped to its function.
 */
static bool is_torn(const struct go_stack *stack)
{
	if (strcmp(stack->frames[0].place->function, "runtime.gopark") != 0)
		return false;
	for (uint32_t i = 1; i < MIN(stack->depth, CHECKED_FRAMES); i++)
		if (stack->frames[i].place->callee
			    ? stack->frames[i].place->callee != stack->frames[i - 1].place->start
			    : i == 1)
			return true;
	return false;
}

bool go_goroutines_unwind(struct go_places *places, struct remote *memory,
			  const struct goroutine *goroutine, struct go_stack *stack)
{
	struct registers at = { goroutine->pc, goroutine->sp, goroutine->link };
	/* One that has yet to run is at its first instruction. */
	bool is_exact = at.pc == goroutine->start;

	stack->key = 1;
	stack->is_whole = false;
	for (stack->depth = 0; stack->depth < ABI_MAX_FRAMES; stack->depth++) {
		const struct go_place *place = go_places_find(places, at.pc - !is_exact);

		if (!place || at.sp < goroutine->stack_low || at.sp >= goroutine->stack_high)
			return false;
		stack->is_whole = !strcmp(place->function, "runtime.goexit");
		if (stack->is_whole)
			break;
		stack->frames[stack->depth] = (struct go_frame){ at.pc - !is_exact, is_exact, place,
								 at.sp + place->frame_bytes };
		stack->key = hash_mix(stack->key, at.pc);
		is_exact = is_called_by_signal(place);
		step_out(memory, place, is_exact, &at);
	}
	return stack->depth && !is_torn(stack);
}

const struct go_frame *go_stack_find(const struct go_stack *stack, const char *function)
{
	for (uint32_t i = 0; i < stack->depth; i++)
		if (!strcmp(stack->frames[i].place->function, function))
			return &stack->frames[i];
	return NULL;
}

uint64_t go_frame_first_argument(const struct go_frame *frame, struct remote *memory)
{
	return remote_word(memory, frame->entry_sp + WORD);
}
