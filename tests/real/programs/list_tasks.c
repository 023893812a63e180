/*
 * Usage: list_tasks PID [SEEDS]
 *
 * Prints a JVM's virtual threads as lines of JSON. With SEEDS, it reads them once for each seed,
 * and damages the memory on its way here. Link it with --wrap=peek_parts.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/each.h"
#include "runtimes/hotspot/hotspot_tasks.h"
#include "runtimes/runtime.h"

#define MOST_READS 6000000
#define LISTS_PER_SEED 4

static GRand *damage;
static int damaged_words;

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
bool __real_peek_parts(uint32_t tid, const uint64_t *addresses, uint32_t parts, void *buffer,
		       size_t part_bytes);
bool __wrap_peek_parts(uint32_t tid, const uint64_t *addresses, uint32_t parts, void *buffer,
		       size_t part_bytes);

/* A copy of a neighbour is often a valid reference, and makes cycles. */
bool __wrap_peek_parts(uint32_t tid, const uint64_t *addresses, uint32_t parts, void *buffer,
		       size_t part_bytes)
{
	bool is_read = __real_peek_parts(tid, addresses, parts, buffer, part_bytes);
	int count = (int)(parts * part_bytes / sizeof(uint32_t));
	uint32_t *words = buffer;

	for (int i = 0; is_read && count && i < damaged_words; i++) {
		int at = g_rand_int_range(damage, 0, count);
		uint32_t values[] = { 0, UINT32_MAX, g_rand_int(damage), words[at] + 1,
				      words[(at + g_rand_int_range(damage, 0, 64)) % count] };

		words[at] = values[g_rand_int_range(damage, 0, G_N_ELEMENTS(values))];
	}
	return is_read;
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

static void print_task(const struct task *task)
{
	printf("{\"id\": %" PRIu64 ", \"wait\": \"%s\", \"resource\": %" PRIu64
	       ", \"mark\": %" PRIu64 ", \"noun\": \"%s\", \"awaited\": %" PRIu64
	       ", \"thread\": %" PRIu64 ", \"fd\": %d, \"is_reader\": %d, \"has_timeout\": %d, "
	       "\"is_whole\": %d, \"stack\": [",
	       task->id, task_wait_names[task->wait], task->resource, task->mark, task->noun ?: "",
	       task->awaited, task->thread, (int)task->fd_plus_one - 1, task->is_reader,
	       task->has_timeout, task->stack && task->stack->is_whole);
	for (guint i = 0; task->stack && i < task->stack->frames->len; i++) {
		const struct frame *frame = &g_array_index(task->stack->frames, struct frame, i);

		printf("%s[\"%s\", %u, %d]", i ? ", " : "", frame->function, frame->line,
		       frame->inlined);
	}
	printf("]}\n");
}

static bool read_list(void *state, struct task_list *list)
{
	g_autoptr(remote_t) memory = space_open_memory(list->space);

	remote_allow(memory, MOST_READS);
	task_list_begin(list, memory);
	return hotspot_task_reader.list(state, list);
}

static void print_list(void *state, struct task_list *list)
{
	if (!read_list(state, list))
		return;
	FOR_EACH (const struct task, task, list->tasks)
		print_task(task);
	FOR_EACH (const struct task_hold, hold, list->holds)
		printf("{\"held\": %" PRIu64 ", \"task\": %" PRIu64 ", \"thread\": %" PRIu64 "}\n",
		       hold->resource, hold->task, hold->thread);
}

/* With an even seed, the reader first learns the classes from sound memory. */
static void read_damaged(struct task_list *list, uint32_t seed)
{
	void *state = hotspot_task_reader.open(list->space);

	if (!state)
		return;
	if (seed % 2 == 0)
		read_list(state, list);
	g_rand_set_seed(damage, seed);
	damaged_words = 1 << seed % 9;
	for (int i = 0; i < LISTS_PER_SEED; i++) {
		read_list(state, list);
		printf("%u\n", list->tasks->len);
	}
	damaged_words = 0;
	hotspot_task_reader.close(state);
}

int main(int argc, char **argv)
{
	struct symbols *symbols = symbols_create(&(struct symbols_options){ 0 });
	struct space *space = space_create(symbols, strtoul(argv[1], NULL, 10));
	struct task_list list = task_list_create(space);
	void *state = space_load(space) ? hotspot_task_reader.open(space) : NULL;

	if (!state)
		return 1;
	damage = g_rand_new();
	if (argc == 2)
		print_list(state, &list);
	for (uint32_t seed = 0; argc > 2 && seed < strtoul(argv[2], NULL, 10); seed++)
		read_damaged(&list, seed);
	hotspot_task_reader.close(state);
	task_list_clear(&list);
	g_rand_free(damage);
	space_destroy(space);
	symbols_destroy(symbols);
	return 0;
}
