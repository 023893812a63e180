/*
 * Each frame's code says which locks it has taken and not released, and where their addresses lie.
 * A frame nearer the leaf may have released one since, as Cond.Wait does.
 */
#include "runtimes/go/go_holds.h"

/* A Cond has its Locker, whose second word points to the lock, just before its list of waiters. */
#define LOCKER_BEFORE_LIST 8
#define MUTEX_LOCKED 1

/* Returns 0 if the pointer is lost. */
static uint64_t follow(struct remote *memory, const struct go_frame *frame, struct go_path path)
{
	uint64_t address = path.start == GO_FROM_FRAME ? frame->entry_sp : frame->place->bias;

	if (path.start == GO_FROM_NOWHERE)
		return 0;
	address += path.offsets[0];
	for (uint32_t i = 1; i <= path.loads; i++) {
		address = remote_word(memory, address);
		if (!address)
			return 0;
		address += path.offsets[i];
	}
	return address;
}

static uint64_t address_in_file(const struct go_frame *frame)
{
	return frame->address - frame->place->bias;
}

/* Cond.Wait unlocks through an interface, which hides that from its code. */
static bool is_released_by_cond(const struct go_search *search, const struct go_stack *stack,
				uint64_t lock)
{
	const struct go_frame *wait = go_stack_find(stack, "sync.runtime_notifyListWait");
	uint64_t list = wait ? go_frame_first_argument(wait, search->memory) : 0;
	uint64_t locker = remote_word(search->memory, list - LOCKER_BEFORE_LIST);

	return !locker || locker == lock;
}

static bool may_be_released(const struct go_search *search, const struct go_stack *stack,
			    uint32_t holder, uint64_t lock)
{
	for (const struct go_frame *frame = stack->frames; frame < stack->frames + holder;
	     frame++) {
		const char *function = frame->place->function;
		const struct go_held *held;
		uint64_t released;

		if (!strcmp(function, "runtime.gopanic") || !strcmp(function, "runtime.Goexit") ||
		    (!strcmp(function, "sync.(*Cond).Wait") &&
		     is_released_by_cond(search, stack, lock)))
			return true;
		held = go_locks_held_at(search->locks, address_in_file(frame));
		if (!held)
			return true;
		released = held->has_released ? follow(search->memory, frame, held->released) : 0;
		if (held->has_released && (!released || released == lock))
			return true;
	}
	return false;
}

/*
 * A writer that waits for readers has the Mutex within its RWMutex, and so would seem to wait for
 * itself.
 */
static bool is_inside_lock(const struct go_frame *frame)
{
	return g_str_has_prefix(frame->place->function, "sync.(*RWMutex).");
}

/* The lock's own state is a check that the goroutine was not read as it ran. */
static bool seems_held(const struct go_search *search, uint64_t lock, bool is_shared)
{
	return is_shared || remote_number(search->memory, lock, 1) & MUTEX_LOCKED;
}

void go_holds_find(const struct go_search *search, const struct go_stack *stack, GArray *holdings)
{
	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct go_frame *frame = &stack->frames[i];
		const struct go_held *held =
			is_inside_lock(frame)
				? NULL
				: go_locks_taken_at(search->locks, address_in_file(frame));

		for (uint32_t j = 0; held && j < held->count; j++) {
			const struct go_held_lock *lock = &held->locks[j];
			/* An interrupted one may be between a failed attempt and its wait. */
			struct go_holding holding = { follow(search->memory, frame, lock->path),
						      lock->is_shared,
						      !lock->is_shared && !frame->is_exact, i,
						      lock->call + frame->place->bias };

			if (g_hash_table_contains(search->wanted, GSIZE_TO_POINTER(holding.lock)) &&
			    seems_held(search, holding.lock, holding.is_shared) &&
			    !may_be_released(search, stack, i, holding.lock))
				g_array_append_val(holdings, holding);
		}
	}
}
