/*
 * Package sync waits and releases through a few small functions that call the runtime's semaphore.
 * Go's own table of functions finds those calls, even in a stripped program, and the probes go
 * there. To find who waits already, each goroutine in runtime.allgs is checked for a return address
 * of one.
 */
#include "runtimes/go/go_sync.h"

#include "base/each.h"
#include "runtimes/go/go_goroutines.h"
#include "symbols/arch.h"
#include "symbols/go_code.h"
#include "target/remote.h"

#define OLDEST 19
#define NEWEST 27
#define WORD sizeof(uint64_t)
/*
 * Each goroutine costs a read of its stack, and the trace waits for the list. So with more than
 * this, only the semaphores' queues are read, which lack the goroutines that have just been woken.
 */
#define MOST_GOROUTINES 8192
#define MARKED_BYTES 512
/*
 * How many frames lie between runtime.gopark and the function of package sync, with nothing
 * inlined.
 */
#define PARKING_FRAMES 3

/* The low bits of a Mutex's state. */
#define MUTEX_LOCKED 1
#define MUTEX_WOKEN 2
#define MUTEX_WAITER_SHIFT 3

const char go_sync_versions[] = "Go 1." G_STRINGIFY(OLDEST) " to 1." G_STRINGIFY(NEWEST);

/* Package sync reaches the runtime through these. From 1.24, Mutex is in internal/sync. */
static const struct {
	const char *function;
	enum go_semaphore semaphore;
} waits[] = {
	{ "sync.runtime_SemacquireMutex", GO_MUTEX },
	{ "internal/sync.runtime_SemacquireMutex", GO_MUTEX },
	{ "sync.runtime_SemacquireRWMutex", GO_WRITERS },
	{ "sync.runtime_SemacquireRWMutexR", GO_READERS },
};
static const char *const releases[] = { "sync.runtime_Semrelease",
					"internal/sync.runtime_Semrelease" };

struct go_sync {
	GArray *points;
	uint64_t returns[G_N_ELEMENTS(
		waits)]; /* where runtime.semacquire1 returns to in each; or 0 */
	/* In Go 1.19, where the one function returns to for a Mutex and for a writer. */
	bool has_one_wait;
	uint64_t mutex_return;
	uint64_t writer_return;
	struct go_semaphores semaphores;
};

static uint64_t return_of(struct space *space, const char *caller, const char *callee)
{
	struct go_call_site site = { 0 };

	go_code_find_call(space, caller, callee, &site);
	return site.return_address;
}

static void add_wait(struct go_sync *sync, struct space *space, size_t index)
{
	struct probe_point point = { .role = PROBE_WAIT };
	struct go_call_site site;

	if (!go_code_find_call(space, waits[index].function, "runtime.semacquire1", &site))
		return;
	sync->returns[index] = site.return_address;
	point.file_offset = site.file_offset;
	point.cookie.semaphore = sync->has_one_wait ? GO_ANY : waits[index].semaphore;
	point.cookie.to_writer = sync->writer_return - site.address;
	g_array_append_val(sync->points, point);
	point = (struct probe_point){ .role = PROBE_RETURN,
				      .file_offset = site.file_offset + site.return_address -
						     site.address };
	g_array_append_val(sync->points, point);
}

bool go_sync_knows(uint32_t version)
{
	return version >= OLDEST && version <= NEWEST;
}

struct go_sync *go_sync_find(struct space *space)
{
	uint32_t version = go_code_version(space);
	struct go_sync *sync;

	if (!go_sync_knows(version))
		return NULL;
	sync = g_new0(struct go_sync, 1);
	sync->points = g_array_new(false, false, sizeof(struct probe_point));
	sync->semaphores = go_semaphores_find(space, version);
	sync->has_one_wait = version == OLDEST;
	if (sync->has_one_wait) {
		sync->mutex_return = return_of(space, "sync.(*Mutex).lockSlow", waits[0].function);
		sync->writer_return = return_of(space, "sync.(*RWMutex).Lock", waits[0].function);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(waits); i++)
		add_wait(sync, space, i);
	for (size_t i = 0; i < G_N_ELEMENTS(releases); i++) {
		struct go_call_site site = { 0 };
		bool exists = go_code_find_call(space, releases[i], "runtime.semrelease1", &site);
		struct probe_point point = { .role = PROBE_RELEASE,
					     .file_offset = site.file_offset };

		if (exists)
			g_array_append_val(sync->points, point);
	}
	return sync;
}

void go_sync_destroy(struct go_sync *sync)
{
	g_array_unref(sync->points);
	g_free(sync);
}

struct go_sync *go_sync_copy(const struct go_sync *sync)
{
	struct go_sync *copy = g_memdup2(sync, sizeof(*sync));

	copy->points = g_array_new(false, false, sizeof(struct probe_point));
	return copy;
}

struct go_semaphores go_sync_semaphores(const struct go_sync *sync)
{
	return sync->semaphores;
}

const GArray *go_sync_points(const struct go_sync *sync)
{
	return sync->points;
}

/* Go's frames all have frame pointers, and the outermost has a null one. */
static void read_stack(struct remote *memory, uint64_t fp, struct stack_record *stack)
{
	for (stack->depth = 0; fp && stack->depth < ABI_MAX_FRAMES; fp = remote_word(memory, fp))
		stack->frames[stack->depth++] = remote_word(memory, fp + WORD) - 1;
	stack->whole = !fp;
}

/* `fp` is that of a call of runtime.semacquire1, which keeps its argument in its caller's frame. */
static bool read_wait(const struct go_sync *sync, struct remote *memory, uint64_t fp,
		      struct parked_task *parked)
{
	uint64_t caller = remote_word(memory, fp + WORD);

	for (size_t i = 0; caller && i < G_N_ELEMENTS(waits); i++) {
		enum go_semaphore semaphore = waits[i].semaphore;

		if (sync->returns[i] != caller)
			continue;
		read_stack(memory, fp, &parked->stack);
		if (sync->has_one_wait && parked->stack.frames[1] + 1 != sync->mutex_return)
			semaphore = parked->stack.frames[1] + 1 == sync->writer_return ? GO_WRITERS
										       : GO_READERS;
		if (ARCH_GO_ARGUMENTS_BY_CALLER)
			fp = remote_word(memory, fp);
		parked->lock = remote_word(memory, fp + 2 * WORD) - semaphore;
		parked->flags = go_wait_flags(semaphore);
		return true;
	}
	return false;
}

bool go_sync_read_parked(const struct go_sync *sync, struct remote *memory,
			 struct parked_task *parked)
{
	struct go_head state;
	uint64_t fp;

	/* One that runs has no saved stack pointer. */
	if (!remote_read(memory, parked->task, &state, sizeof(state)) || !state.sp)
		return false;
	/* On arm64 it is a word below the stack pointer. */
	fp = state.frame_pointers[!state.frame_pointers[0]];
	for (int i = 0; i < PARKING_FRAMES && fp + WORD >= state.sp && fp < state.stack_high;
	     i++, fp = remote_word(memory, fp))
		if (read_wait(sync, memory, fp, parked))
			return true;
	return false;
}

uint64_t go_sync_mark_of_wait(struct remote *memory, uint64_t task)
{
	struct go_head state;
	uint64_t hash = 1;

	if (!remote_read(memory, task, &state, sizeof(state)))
		return 0;
	for (uint64_t at = state.sp; at && at < state.stack_high && at < state.sp + MARKED_BYTES;
	     at += WORD)
		hash = hash_mix(hash, remote_word(memory, at));
	return hash;
}

uint32_t go_sync_count_waiters(struct remote *memory, uint64_t mutex)
{
	uint32_t state = remote_number(memory, mutex, sizeof(state));

	return (state >> MUTEX_WAITER_SHIFT) + !!(state & MUTEX_WOKEN);
}

/* Appends the goroutines in the queues of mutexes. False if there are too many. */
static bool list_queued(const struct go_sync *sync, struct remote *memory, GArray *goroutines)
{
	g_autoptr(GArray) queues = go_semaphores_list(sync->semaphores, memory);

	FOR_EACH (const struct go_queue, queue, queues) {
		struct parked_task parked = { .task = queue->head.task };

		if (!go_sync_read_parked(sync, memory, &parked))
			continue;
		if (goroutines->len + queue->length > GO_MOST_LISTED)
			return false;
		for (struct go_waiter at = queue->head; at.task && goroutines->len < GO_MOST_LISTED;
		     at = go_semaphores_next(sync->semaphores, memory, at))
			g_array_append_val(goroutines, at.task);
	}
	return true;
}

static bool list_candidates(const struct go_sync *sync, struct space *space, GArray *goroutines)
{
	g_autoptr(remote_t) memory = space_open_memory(space);
	uint64_t slice = go_goroutines_find(space, memory);
	uint64_t all = remote_word(memory, slice), count = remote_word(memory, slice + WORD);

	if (count > MOST_GOROUTINES)
		return list_queued(sync, memory, goroutines);
	for (uint64_t i = 0; i < count; i++) {
		struct parked_task parked = { .task = remote_word(memory, all + i * WORD) };

		if (go_sync_read_parked(sync, memory, &parked))
			g_array_append_val(goroutines, parked.task);
	}
	return true;
}

/*
 * The program runs on, so a goroutine's state and its stack may be read at different times, and
 * show a wait that is long over. Each is therefore read twice.
 */
bool go_sync_list_parked(const struct go_sync *sync, struct space *space, parked_handler handle,
			 void *context)
{
	g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(uint64_t));
	bool is_whole = list_candidates(sync, space, candidates);
	g_autoptr(remote_t) memory = space_open_memory(space);

	for (guint i = 0; is_whole && i < candidates->len; i++) {
		struct parked_task parked = { .task = g_array_index(candidates, uint64_t, i) };

		if (go_sync_read_parked(sync, memory, &parked))
			handle(context, &parked);
	}
	return is_whole;
}

/* sync.RWMutex, which begins with a sync.Mutex. */
struct rwmutex {
	uint32_t state, semaphores[3];
	int32_t reader_count;  /* negative while a writer has the lock, or is next to get it */
	int32_t readers_ahead; /* those that this writer still waits for */
};

bool go_sync_keeps_out(struct remote *memory, uint64_t address, uint32_t flags)
{
	struct rwmutex lock;

	if (!(flags & (WAIT_READ | WAIT_WRITE)))
		return (remote_number(memory, address, sizeof(lock.state)) &
			(MUTEX_LOCKED | MUTEX_WOKEN)) == MUTEX_LOCKED;
	return remote_read(memory, address, &lock, sizeof(lock)) &&
	       (flags & WAIT_READ ? lock.reader_count < 0 : lock.readers_ahead > 0);
}
