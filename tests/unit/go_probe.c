/*
 * Shows the live tests what the reader of goroutines sees, before anything is judged.
 *
 *   go_probe PID LISTS      prints the last of that many lists, with tabs between the fields
 *   go_probe PID FROM TO    prints how many locks are held at each of these addresses of the file
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/each.h"
#include "runtimes/go/go_tasks.h"
#include "runtimes/runtime.h"
#include "symbols/go_locks.h"

/* Prints the functions from this frame outwards, and ends the line. */
static void print_stack(const struct task_stack *stack, uint32_t first)
{
	for (guint i = first; stack && i < stack->frames->len; i++)
		printf("\t%s", g_array_index(stack->frames, struct frame, i).function ?: "?");
	putchar('\n');
}

static void print_list(const struct task_list *list)
{
	FOR_EACH (const struct task, task, list->tasks) {
		printf("task\t%s\t%" PRIu64 "\t%u\t%u\t%" PRIu64,
		       task->kind ? task->kind->type : task_wait_names[task->wait], task->resource,
		       task->capacity, task->fd_plus_one, task->thread);
		print_stack(task->stack, 0);
		FOR_EACH (const struct task_hold, hold, list->holds) {
			if (hold->task != task->id)
				continue;
			printf("hold\t%s\t%" PRIu64 "\t0\t0\t0",
			       hold->is_shared ? "shared"
			       : hold->is_sure ? "sure"
					       : "likely",
			       hold->resource);
			print_stack(task->stack, hold->frame);
		}
	}
}

static void list_goroutines(struct space *space, uint64_t lists)
{
	void *reader = go_task_reader.open(space);
	struct task_list list = task_list_create(space);

	for (uint64_t i = 0; reader && i < lists; i++) {
		g_autoptr(remote_t) memory = space_open_memory(space);

		task_list_begin(&list, memory);
		go_task_reader.list(reader, &list);
	}
	print_list(&list);
	task_list_clear(&list);
	g_clear_pointer(&reader, go_task_reader.close);
}

static void count_locks(struct space *space, uint64_t from, uint64_t to)
{
	struct go_locks *locks = go_locks_create(space);

	go_locks_allow(locks, INT64_MAX);
	for (uint64_t at = from; at < to; at += sizeof(uint64_t))
		printf("%u\n", (go_locks_held_at(locks, at) ?: &(struct go_held){ 0 })->count);
	go_locks_destroy(locks);
}

int main(int count, char **arguments)
{
	uint64_t numbers[3] = { 0 };
	struct symbols *symbols = symbols_create(&(struct symbols_options){ 0 });
	struct space *space;

	for (int i = 1; i < MIN(count, 4); i++)
		numbers[i - 1] = g_ascii_strtoull(arguments[i], NULL, 0);
	space = space_create(symbols, numbers[0]);
	space_load(space);
	if (numbers[2])
		count_locks(space, numbers[1], numbers[2]);
	else
		list_goroutines(space, numbers[1]);
	space_destroy(space);
	symbols_destroy(symbols);
	return 0;
}
