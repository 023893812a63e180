/* A sample is every so-manyth block of tasks, beginning one block later each time. */
#include "runtimes/task_list.h"

#include "runtimes/runtimes.h"

#define BLOCK_TASKS 16

static void destroy_stack(void *data)
{
	struct task_stack *stack = data;

	g_array_unref(stack->frames);
	g_free(stack->notes);
	g_free(stack);
}

struct task_list task_list_create(struct space *space)
{
	return (struct task_list){ .space = space,
				   .tasks = g_array_new(false, false, sizeof(struct task)),
				   .holds = g_array_new(false, false, sizeof(struct task_hold)),
				   .round = g_random_int_range(0, G_MAXINT32),
				   .stacks =
					   g_hash_table_new_full(NULL, NULL, NULL, destroy_stack) };
}

void task_list_clear(struct task_list *list)
{
	g_array_unref(list->tasks);
	g_array_unref(list->holds);
	g_hash_table_unref(list->stacks);
}

void task_list_begin(struct task_list *list, struct remote *memory)
{
	list->memory = memory;
	list->count = list->looked_at = 0;
	list->round++;
	g_array_set_size(list->tasks, 0);
	g_array_set_size(list->holds, 0);
}

bool task_list_includes(struct task_list *list, uint64_t index, uint64_t count)
{
	uint64_t stride = count / TASKS_MOST_LISTED + 1;
	bool is_included = index / BLOCK_TASKS % stride == list->round % stride &&
			   !remote_is_spent(list->memory);

	list->count = count;
	list->looked_at += is_included;
	return is_included;
}

void task_list_add(struct task_list *list, const struct task *task)
{
	g_array_append_vals(list->tasks, task, 1);
}

void task_list_add_extra(struct task_list *list, const struct task *task)
{
	task_list_add(list, task);
	g_array_index(list->tasks, struct task, list->tasks->len - 1).is_extra = true;
}

void task_list_add_hold(struct task_list *list, const struct task_hold *hold)
{
	g_array_append_vals(list->holds, hold, 1);
}

struct task_stack *task_list_find_stack(const struct task_list *list, uint64_t key)
{
	return g_hash_table_lookup(list->stacks, GSIZE_TO_POINTER(key));
}

struct task_stack *task_list_add_stack(struct task_list *list, uint64_t key, GArray *frames,
				       bool is_whole)
{
	struct task_stack *stack = task_list_find_stack(list, key);

	if (stack) {
		g_array_unref(frames);
		return stack;
	}
	runtimes_read_stack(list->space, frames);
	stack = g_new(struct task_stack, 1);
	*stack = (struct task_stack){ frames, is_whole, NULL };
	g_hash_table_insert(list->stacks, GSIZE_TO_POINTER(key), stack);
	return stack;
}

uint32_t task_list_count_stacks(const struct task_list *list)
{
	return g_hash_table_size(list->stacks);
}

void task_list_forget_stacks(struct task_list *list)
{
	g_array_set_size(list->tasks, 0);
	g_hash_table_remove_all(list->stacks);
}
