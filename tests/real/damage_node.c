/*
 * Usage: damage_node PID ROUNDS
 *
 * Lists a Node process's tasks, first as they are, and then again and again with damaged memory.
 * It prints each task of the first list, and at the end how many all the others had. The damage is
 * done to what pread() gives, so the process comes to no harm, and round N has seed N.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/each.h"
#include "runtimes/node/node_tasks.h"

#define MOST_READS 5000000
/* A new state searches for the timers again, and has no names. */
#define ROUNDS_PER_STATE 8

static int memory_fd = -1;
static GRand *dice;
static uint32_t words_per_fault; /* 0 for none */

/* Most faults leave a word that looks right, so that the reader goes on, and may go in circles. */
static uint64_t damage(const uint64_t *words, size_t count, size_t index, uint64_t address)
{
	switch (g_rand_int_range(dice, 0, 5)) {
	case 0:
		return words[g_rand_int_range(dice, 0, count)];
	case 1:
		return words[index] ^ 1ULL << g_rand_int_range(dice, 0, 64);
	case 2:
		return address + (index - g_rand_int_range(dice, 0, 5)) * sizeof(*words) + 1;
	case 3:
		return words[index] | ~0ULL << 32;
	default:
		return 0;
	}
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pread(int fd, void *buffer, size_t size_bytes, off_t offset)
{
	ssize_t done = syscall(SYS_pread64, fd, buffer, size_bytes, offset);
	size_t count = fd == memory_fd && words_per_fault && done > 0 ? done / sizeof(uint64_t) : 0;
	uint64_t *words = buffer;

	for (size_t i = 0; i < count; i++)
		if (!g_rand_int_range(dice, 0, words_per_fault))
			words[i] = damage(words, count, i, offset);
	return done;
}

static void read_list(void *state, struct task_list *list)
{
	g_autoptr(remote_t) memory = remote_create_direct(memory_fd);

	remote_allow(memory, MOST_READS);
	task_list_forget_stacks(list);
	task_list_begin(list, memory);
	node_task_reader.list(state, list);
}

static void print_list(const struct task_list *list)
{
	FOR_EACH (const struct task, task, list->tasks) {
		const struct frame *frame = &g_array_index(task->stack->frames, struct frame, 0);

		printf("%s %s %u %" PRIu64 "\n", task->wait == TASK_LOCK ? "request" : "timer",
		       frame->function, frame->line, task->age_ns);
	}
	FOR_EACH (const struct task_hold, hold, list->holds)
		printf("holder %" PRIx64 "\n", hold->thread);
	printf("count %" PRIu64 "\n", list->count);
}

int main(int argc, char **argv)
{
	struct symbols *symbols = symbols_create(&(struct symbols_options){ 0 });
	struct space *space = space_create(symbols, argc == 3 ? strtoul(argv[1], NULL, 10) : 0);
	g_autofree char *path = g_strdup_printf("/proc/%u/mem", space_pid(space));
	struct task_list list = task_list_create(space);
	void *state = space_load(space) ? node_task_reader.open(space) : NULL;
	uint64_t listed = 0;

	if (!state)
		return 1;
	memory_fd = open(path, O_RDONLY | O_CLOEXEC);
	dice = g_rand_new();
	read_list(state, &list);
	print_list(&list);
	for (uint32_t round = 1; round <= strtoul(argv[2], NULL, 10); round++) {
		g_rand_set_seed(dice, round);
		words_per_fault = 4 << g_rand_int_range(dice, 0, 9);
		if (!(round % ROUNDS_PER_STATE)) {
			node_task_reader.close(state);
			state = node_task_reader.open(space);
		}
		read_list(state, &list);
		listed += list.tasks->len;
	}
	printf("damaged %" PRIu64 "\n", listed);
	node_task_reader.close(state);
	task_list_clear(&list);
	space_destroy(space);
	symbols_destroy(symbols);
	return 0;
}
