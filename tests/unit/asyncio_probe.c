/*
 * Usage: asyncio_probe PID [SEEDS]
 *
 * Prints a Python's tasks and holds as lines of JSON. With SEEDS, it reads them a few times for
 * each seed with faults in what pread() gives, which leaves the process unharmed, and prints the
 * counts.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/each.h"
#include "runtimes/cpython/asyncio.h"
#include "runtimes/runtime.h"

#define MOST_READS 6000000
#define LISTS_PER_SEED 3

static int memory_fd = -1;
static GRand *dice;
static int faults_per_read;

/* A copy of a neighbour, or a word's own address, is a sound pointer, and makes circles. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pread(int fd, void *buffer, size_t size_bytes, off_t offset)
{
	ssize_t done = syscall(SYS_pread64, fd, buffer, size_bytes, offset);
	int count = fd == memory_fd && done > 0 ? (int)(done / sizeof(uint64_t)) : 0;
	uint64_t *words = buffer;

	for (int i = 0; count && i < faults_per_read; i++) {
		int at = g_rand_int_range(dice, 0, count);
		uint64_t faults[] = { 0, UINT64_MAX, offset + at * sizeof(*words),
				      words[at] ^ 1ULL << g_rand_int_range(dice, 0, 64),
				      words[g_rand_int_range(dice, 0, count)] };

		words[at] = faults[g_rand_int_range(dice, 0, G_N_ELEMENTS(faults))];
	}
	return done;
}

static bool read_list(void *state, struct task_list *list)
{
	g_autoptr(remote_t) memory = remote_create_direct(memory_fd);

	remote_allow(memory, MOST_READS);
	task_list_begin(list, memory);
	return asyncio_reader.list(state, list);
}

static void print_list(const struct task_list *list)
{
	FOR_EACH (const struct task, task, list->tasks) {
		printf("{\"id\": %" PRIu64 ", \"wait\": \"%s\", \"resource\": %" PRIu64
		       ", \"mark\": %" PRIu64 ", \"awaited\": %" PRIu64 ", \"thread\": %" PRIu64
		       ", \"age_ns\": %" PRIu64 ", \"type\": \"%s\", \"fd\": %d, \"capacity\": %u, "
		       "\"has_timeout\": %d, \"stack\": [",
		       task->id, task_wait_names[task->wait], task->resource, task->mark,
		       task->awaited, task->thread, task->age_ns,
		       task->kind ? task->kind->type : "", (int)task->fd_plus_one - 1,
		       task->capacity, task->has_timeout);
		for (guint i = 0; task->stack && i < task->stack->frames->len; i++) {
			const struct frame *frame =
				&g_array_index(task->stack->frames, struct frame, i);

			printf("%s[\"%s\", %u]", i ? ", " : "", frame->function, frame->line);
		}
		printf("]}\n");
	}
	FOR_EACH (const struct task_hold, hold, list->holds)
		printf("{\"held\": %" PRIu64 ", \"task\": %" PRIu64
		       ", \"frame\": %u, \"is_sure\": %d, \"is_shared\": %d}\n",
		       hold->resource, hold->task, hold->frame, hold->is_sure, hold->is_shared);
}

/* For three seeds in four, the reader first finds asyncio in sound memory. */
static void read_damaged(struct task_list *list, uint32_t seed)
{
	void *state = asyncio_reader.open(list->space);

	if (seed % 4)
		read_list(state, list);
	g_rand_set_seed(dice, seed);
	faults_per_read = 1 << seed % 7;
	for (int i = 0; i < LISTS_PER_SEED; i++) {
		task_list_forget_stacks(list);
		read_list(state, list);
		printf("%u\n", list->tasks->len);
	}
	faults_per_read = 0;
	asyncio_reader.close(state);
}

int main(int argc, char **argv)
{
	struct symbols *symbols = symbols_create(&(struct symbols_options){ 0 });
	struct space *space = space_create(symbols, argc > 1 ? strtoul(argv[1], NULL, 10) : 0);
	g_autofree char *path = g_strdup_printf("/proc/%u/mem", space_pid(space));
	struct task_list list = task_list_create(space);
	void *state = space_load(space) ? asyncio_reader.open(space) : NULL;

	if (!state)
		return 1;
	memory_fd = open(path, O_RDONLY | O_CLOEXEC);
	dice = g_rand_new();
	if (argc == 2 && read_list(state, &list))
		print_list(&list);
	for (uint32_t seed = 0; argc > 2 && seed < strtoul(argv[2], NULL, 10); seed++)
		read_damaged(&list, seed);
	asyncio_reader.close(state);
	task_list_clear(&list);
	g_rand_free(dice);
	space_destroy(space);
	symbols_destroy(symbols);
	return 0;
}
