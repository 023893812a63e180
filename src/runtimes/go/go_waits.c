/*
 * The kind of wait comes from the functions that called runtime.gopark, whose names outlast the
 * numbers of g.waitreason. A channel's part in the program is guessed from its capacity and its
 * element: one of empty elements is a semaphore if it is buffered, and else a signal to stop.
 */
#include "runtimes/go/go_waits.h"

#include "base/patterns.h"
#include "runtimes/runtime.h"

#define WORD sizeof(uint64_t)
/* How far from the leaf, with inlined functions, a frame may still tell the wait. */
#define TELLING_FRAMES 8
#define MOST_CASES 64
#define MOST_POLL_FRAME_BYTES 256

/* In an hchan. Its queues of receivers and of senders follow the element's type. */
#define CAPACITY_OFFSET 8
#define ELEMENT_BYTES_OFFSET 24
#define TYPE_TO_RECEIVERS 24
#define TYPE_TO_SENDERS 40
/* In a type. */
#define KIND_OFFSET 23
#define KIND_MASK 31
#define KIND_BOOL 1
#define NAME_OFFSET 40
#define TIME_BYTES 24
/* In a pollDesc, whose word for a writer follows that for a reader. */
#define FD_OFFSET 8

/* The first row that matches counts. */
static const struct {
	const char *functions;
	struct go_parking parking;
	const char *knowing_function; /* which is never inlined */
} parkings[] = {
	{ "runtime.chansend", { .how = GO_SENDS }, NULL },
	{ "runtime.chanrecv", { .how = GO_RECEIVES }, NULL },
	{ "runtime.selectgo", { .how = GO_SELECTS }, NULL },
	{ "runtime.block runtime.coroswitch", { GO_PARKED, .wait = TASK_EVENT }, NULL },
	{ "time.Sleep", { GO_PARKED, .wait = TASK_SLEEP }, NULL },
	{ "internal/poll.(?pollDesc).waitWrite",
	  { GO_POLLS, .wait = TASK_WRITE },
	  "runtime.netpollblock" },
	{ "runtime.netpollblock", { GO_POLLS, .wait = TASK_READ }, "runtime.netpollblock" },
	{ "sync.runtime_notifyListWait",
	  { GO_AWAITS, .wait = TASK_CONDITION },
	  "sync.runtime_notifyListWait" },
	{ "sync.(?WaitGroup).Wait", { GO_AWAITS, .wait = TASK_JOIN }, "runtime.semacquire1" },
	{ "sync.(?RWMutex).Lock sync.(?RWMutex).RLock",
	  { GO_ACQUIRES, TASK_LOCK, .is_rwmutex = true },
	  "runtime.semacquire1" },
	{ "*sync.runtime_SemacquireMutex",
	  { GO_ACQUIRES, .wait = TASK_LOCK },
	  "runtime.semacquire1" },
	{ "runtime.gopark", { GO_PARKED, .wait = TASK_OTHER }, NULL },
};

static bool has_near_leaf(const GArray *frames, const char *functions)
{
	for (guint i = 0; i < MIN(frames->len, TELLING_FRAMES); i++)
		if (patterns_match(functions, g_array_index(frames, struct frame, i).function))
			return true;
	return false;
}

/* The collector may have stopped it anywhere, or be making it help within one of these. */
static bool is_parked(const struct go_stack *stack)
{
	const char *leaf = stack->frames[0].place->function;

	return !strcmp(leaf, "runtime.gopark") || !strcmp(leaf, "runtime.coroswitch");
}

struct go_parking go_waits_classify(const struct go_stack *stack, const GArray *frames)
{
	if (is_parked(stack) && has_near_leaf(frames, "runtime.gcAssistAlloc runtime.gcStart"))
		return (struct go_parking){ GO_PARKED, .wait = TASK_OTHER };
	for (size_t i = 0; is_parked(stack) && i < G_N_ELEMENTS(parkings); i++) {
		struct go_parking parking = parkings[i].parking;
		const char *knowing = parkings[i].knowing_function;
		const struct go_frame *frame =
			knowing ? go_stack_find(stack, knowing) : stack->frames;

		if (frame && has_near_leaf(frames, parkings[i].functions)) {
			parking.frame = frame - stack->frames;
			return parking;
		}
	}
	return (struct go_parking){ .how = GO_NOT_PARKED };
}

/* One channel that a goroutine waits for. */
struct channel_case {
	uint64_t channel;
	uint32_t capacity;
	enum task_wait wait;
};

/* From Go 1.23 a channel points to its timer, but only if the main module asks for that version. */
static bool is_timer(const struct go_program *program, struct remote *memory, uint64_t type)
{
	return go_places_is_time(program->places,
				 remote_number(memory, type + NAME_OFFSET, sizeof(uint32_t)));
}

/*
 * A channel has senders and receivers at once only if one select does both, so the queue that is
 * not empty tells which a select's case is.
 */
static bool read_case(const struct go_program *program, struct remote *memory, uint64_t entry,
		      struct go_parking parking, struct channel_case *result)
{
	uint64_t channel = remote_word(memory, entry + program->layout->channel);
	uint64_t type_at = channel + program->layout->element_type;
	uint64_t type = remote_word(memory, type_at);
	uint64_t capacity = remote_word(memory, channel + CAPACITY_OFFSET);
	uint64_t bytes = remote_number(memory, channel + ELEMENT_BYTES_OFFSET, sizeof(uint16_t));
	bool sends = parking.how == GO_SENDS;

	if (parking.how == GO_SELECTS)
		sends = remote_word(memory, type_at + TYPE_TO_SENDERS) &&
			remote_word(memory, type_at + TYPE_TO_RECEIVERS) != entry;
	*result = (struct channel_case){ channel, MIN(capacity, UINT32_MAX), TASK_TAKE };
	if (sends && capacity &&
	    (!bytes || (remote_number(memory, type + KIND_OFFSET, 1) & KIND_MASK) == KIND_BOOL))
		result->wait = TASK_PERMIT;
	else if (sends)
		result->wait = TASK_PUT;
	else if (!capacity && !bytes)
		result->wait = TASK_EVENT;
	else if (capacity == 1 && bytes == TIME_BYTES && is_timer(program, memory, type))
		result->wait = TASK_SLEEP;
	return channel && type;
}

/* Which of a select's cases says most of why it waits. */
static int rank_of(enum task_wait wait)
{
	return wait == TASK_EVENT ? 1 : wait == TASK_SLEEP ? 2 : wait == TASK_TAKE ? 3 : 4;
}

/* A nil channel has no sudog, so with none the wait is for ever. */
static bool read_channels(const struct go_program *program, struct remote *memory,
			  const struct goroutine *goroutine, struct go_parking parking,
			  struct task *task)
{
	struct channel_case best = { .wait = TASK_EVENT }, next;
	uint64_t entry = goroutine->waiting;
	uint32_t count = 0, takes = 0;

	for (; entry && count < MOST_CASES; count++) {
		if (remote_word(memory, entry) != goroutine->address ||
		    !read_case(program, memory, entry, parking, &next))
			return false;
		takes += next.wait == TASK_TAKE;
		if (!count || rank_of(next.wait) > rank_of(best.wait))
			best = next;
		entry = remote_word(memory, entry + program->layout->next_case);
	}
	if (best.wait == TASK_TAKE && takes > 1)
		best = (struct channel_case){ .wait = TASK_SELECT };
	task->wait = best.wait;
	task->resource = best.channel;
	task->capacity = best.capacity;
	task->has_timeout = count > 1 || best.wait == TASK_SLEEP;
	return true;
}

/* runtime.netpollblock keeps a pointer to the word of the pollDesc that has its goroutine. */
static void read_descriptor(const struct go_program *program, struct remote *memory,
			    const struct goroutine *goroutine, const struct go_frame *frame,
			    struct task *task)
{
	uint32_t offset = program->layout->reader + (task->wait == TASK_WRITE ? WORD : 0);
	uint64_t descriptor = go_frame_first_argument(frame, memory), fd;

	if (remote_word(memory, descriptor + offset) != goroutine->address)
		descriptor = 0;
	for (uint32_t below = WORD;
	     !descriptor && below <= MIN(frame->place->frame_bytes, MOST_POLL_FRAME_BYTES);
	     below += WORD) {
		uint64_t word = remote_word(memory, frame->entry_sp - below);

		/* The g and the stack have pointers to the goroutine too. */
		if (word - goroutine->address > sizeof(struct go_head) &&
		    (word < goroutine->stack_low || word >= goroutine->stack_high) &&
		    remote_word(memory, word) == goroutine->address)
			descriptor = word - offset;
	}
	fd = remote_word(memory, descriptor + FD_OFFSET);
	if (descriptor && fd < INT32_MAX)
		task->fd_plus_one = fd + 1;
}

static bool read_lock(const struct go_program *program, struct remote *memory,
		      const struct goroutine *goroutine, struct go_parking parking,
		      struct task *task)
{
	struct parked_task parked;

	parked.task = goroutine->address;
	if (!go_sync_read_parked(program->sync, memory, &parked))
		return false;
	task->kind = parking.is_rwmutex ? &go_kind_rwmutex : &go_kind_mutex;
	task->noun = task->kind->noun;
	task->resource = parked.lock;
	task->is_reader = parked.flags & WAIT_READ;
	return true;
}

bool go_waits_read(const struct go_program *program, struct remote *memory,
		   const struct goroutine *goroutine, const struct go_stack *stack,
		   struct go_parking parking, struct task *task)
{
	const struct go_frame *frame = &stack->frames[MIN(parking.frame, stack->depth - 1)];

	task->wait = parking.wait;
	switch (parking.how) {
	case GO_NOT_PARKED:
		task->wait = goroutine->thread ? TASK_RUNS : TASK_READY;
		return true;
	case GO_SENDS:
	case GO_RECEIVES:
	case GO_SELECTS:
		return read_channels(program, memory, goroutine, parking, task);
	case GO_POLLS:
		read_descriptor(program, memory, goroutine, frame, task);
		return true;
	case GO_ACQUIRES:
		return read_lock(program, memory, goroutine, parking, task);
	case GO_AWAITS:
		task->resource = go_frame_first_argument(frame, memory);
		return true;
	default:
		return true;
	}
}
