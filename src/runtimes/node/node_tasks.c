/*
 * Node's tasks are of two sorts. A request in libuv's queue waits for the pool, which all of its
 * threads then hold. A timer that is overdue waits for the main thread's event loop.
 */
#include "runtimes/node/node_tasks.h"

#include "base/arithmetic.h"
#include "base/each.h"
#include "base/hash.h"
#include "base/kernel_clock.h"
#include "profile/traits.h"
#include "runtimes/node/node_timers.h"
#include "runtimes/node/v8_names.h"
#include "runtimes/vm.h"
#include "target/status.h"

#define POOL_NOUN "libuv thread pool"
/* Node and libuv each round to milliseconds, so a timer of an idle loop may be this late. */
#define TIMER_SLACK_NS (2 * MILLISECOND_NS)
/* A node::ThreadPoolWork has its vtable's address and its Environment before its request. */
#define JOB_REQUEST 16
#define VTABLE_PREFIX "vtable for "

const struct lock_kind kind_libuv_pool = { "executor", POOL_NOUN, .identity = IDENTITY_PROCESS };

struct node_tasks {
	struct vm *vm; /* which keeps the frames' strings */
	struct v8_constants constants;
	struct v8_names *names;
	struct libuv libuv;
	struct node_timers timers;
	uint32_t main_thread;
	int64_t clock_offset_ns;
};

static void *open_tasks(struct space *space)
{
	struct vm *vm = v8_find_module(space) ? vm_of(space, VM_NOW) : NULL;
	struct node_tasks node = { .vm = vm };

	if (!vm || !vm_layout(vm) ||
	    v8_read_constants(space, vm->memory, &node.constants) != V8_KNOWN)
		return NULL;
	if (!libuv_open(space, &node.libuv)) {
		space_warn_of_gap(space, GAP_UNSEEN,
				  "this Node is stripped and has libuv inside it, so waits for its "
				  "thread pool and late timers are not seen");
		return NULL;
	}
	node.names = v8_names_create();
	node.main_thread = status_inner_pid(space_pid(space));
	node.clock_offset_ns = status_clock_offset_ns(space_pid(space));
	return g_memdup2(&node, sizeof(node));
}

static void close_tasks(void *state)
{
	v8_names_destroy(((struct node_tasks *)state)->names);
	g_free(state);
}

static struct task_stack *add_stack(struct node_tasks *node, struct task_list *list, uint64_t key,
				    struct frame frame)
{
	GArray *frames = g_array_new(false, false, sizeof(struct frame));

	g_array_append_vals(frames, vm_keep_frame(node->vm, frame), 1);
	return task_list_add_stack(list, key, frames, true);
}

/*
 * Returns the class of a job, to be freed, or NULL. Node's own name for
 * DeriveBitsJob<PBKDF2Traits> is PBKDF2Job, and only that survives the shortening of names.
 */
static char *name_job(struct space *space, uint64_t vtable)
{
	g_autofree char *symbol = space_name_object(space, v8_find_module(space), vtable);
	g_autofree char *traits = NULL;

	if (!symbol || !g_str_has_prefix(symbol, VTABLE_PREFIX))
		return NULL;
	traits = first_template_argument(symbol, "Job<");
	if (traits && g_str_has_suffix(traits, "Traits"))
		return g_strdup_printf("%.*sJob", (int)(strlen(traits) - strlen("Traits")), traits);
	return g_strdup(symbol + strlen(VTABLE_PREFIX));
}

static struct task_stack *stack_of_request(struct node_tasks *node, struct task_list *list,
					   const struct libuv_request *request)
{
	uint64_t vtable =
		request->work ? remote_word(list->memory, request->address - JOB_REQUEST) : 0;
	uint64_t key = hash_text(hash_mix(1, vtable), request->function);
	struct task_stack *stack = task_list_find_stack(list, key);
	g_autofree char *job = vtable && !stack ? name_job(list->space, vtable) : NULL;

	return stack
		       ?: add_stack(node, list, key,
				    (struct frame){ .function = job ?: request->function,
						    .module = job ? "node" : "libuv" });
}

static struct task_stack *stack_of_timer(struct node_tasks *node, struct task_list *list,
					 const struct node_timer *timer)
{
	struct v8_heap heap = { &node->constants, list->memory };
	struct frame frame = v8_names_frame(node->names, heap, v8_shared_of(heap, timer->callback));
	uint64_t key = hash_text(hash_text(frame.line, frame.function), frame.file);

	return task_list_find_stack(list, key) ?: add_stack(node, list, key, frame);
}

static void add_pool_holds(const struct node_tasks *node, struct task_list *list)
{
	g_autoptr(GArray) threads = g_array_new(false, false, sizeof(uint64_t));

	libuv_read_threads(&node->libuv, list->memory, threads);
	FOR_EACH (const uint64_t, thread, threads)
		task_list_add_hold(list, &(struct task_hold){ .resource = node->libuv.statics,
							      .thread = *thread,
							      .is_shared = true });
}

static void add_requests(struct node_tasks *node, struct task_list *list, const GArray *requests)
{
	bool is_full = false;

	FOR_EACH (const struct libuv_request, request, requests) {
		struct task_stack *stack = stack_of_request(node, list, request);

		task_list_add(list, &(struct task){ .id = request->address,
						    .mark = hash_text(1, request->function),
						    .wait = TASK_LOCK,
						    .stack = stack,
						    .resource = node->libuv.statics,
						    .kind = &kind_libuv_pool,
						    .noun = POOL_NOUN });
		is_full |= !request->is_lookup;
	}
	/* While only lookups wait, half of the threads may be idle, and nothing says which. */
	if (is_full)
		add_pool_holds(node, list);
}

static void add_timers(struct node_tasks *node, struct task_list *list, const GArray *timers,
		       uint64_t now_ns)
{
	FOR_EACH (const struct node_timer, timer, timers)
		task_list_add(list, &(struct task){ .id = timer->id,
						    .mark = timer->due_ns,
						    .wait = TASK_READY,
						    .stack = stack_of_timer(node, list, timer),
						    .thread = node->main_thread,
						    .age_ns = now_ns - timer->due_ns });
}

static bool list_tasks(void *state, struct task_list *list)
{
	struct node_tasks *node = state;
	g_autoptr(GArray) requests = g_array_new(false, false, sizeof(struct libuv_request));
	g_autoptr(GArray) timers = g_array_new(false, false, sizeof(struct node_timer));
	uint64_t now_ns = kernel_clock_now_ns() + node->clock_offset_ns;
	uint64_t queued = libuv_read_queue(&node->libuv, list->memory, TASKS_MOST_LISTED, requests);

	node_timers_read(&node->timers, &node->libuv,
			 (struct v8_heap){ &node->constants, list->memory },
			 now_ns - TIMER_SLACK_NS, TASKS_MOST_LISTED, timers);
	/* A linked list can be sampled only at its head. The timers must be thinned to match. */
	if (queued > requests->len) {
		list->count = queued + timers->len;
		g_array_set_size(timers, ((uint64_t)timers->len * requests->len +
					  g_random_int_range(0, MIN(queued, G_MAXINT32))) /
						 queued);
		list->looked_at = requests->len + timers->len;
	}
	add_requests(node, list, requests);
	add_timers(node, list, timers, now_ns);
	return true;
}

const struct task_reader node_task_reader = {
	.tasks = TASKS_CALLBACK,
	.open = open_tasks,
	.close = close_tasks,
	.list = list_tasks,
};
