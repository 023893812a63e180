/*
 * The table has 251 buckets, each on a cache line of its own. A bucket has a tree with one node for
 * each address that hashes to it. A node is the first waiter's sudog, and the others hang from it
 * in a list. The source is runtime/sema.go.
 */
#include "runtimes/go/go_semaphores.h"

#include "base/each.h"
#include "symbols/arch.h"
#include "symbols/go_code.h"

#define BUCKETS 251
#define LINE_BYTES 64
#define MOST_QUEUES 1024
#define FIRST_WITH_LONGER_ELEM 26

struct bucket {
	uint64_t lock;
	uint64_t tree;
	uint32_t waiters;
};

/* A sudog begins with the first, and has the second after the rest of `elem`. */
struct sudog_head {
	uint64_t task, right, left, semaphore;
};

struct sudog_tail {
	uint64_t times[2];
	uint32_t ticket, flags;
	uint64_t parent, next;
};

/* It is the first variable that semrelease1 uses, and semacquire1 must use it too. */
struct go_semaphores go_semaphores_find(struct space *space, uint32_t version)
{
	g_autoptr(GArray) releasing = go_code_list_variables(space, "runtime.semrelease1");
	g_autoptr(GArray) acquiring = go_code_list_variables(space, "runtime.semacquire1");
	struct go_semaphores found = { .extra_bytes = version >= FIRST_WITH_LONGER_ELEM
							      ? sizeof(uint64_t)
							      : 0 };

	FOR_EACH (const uint64_t, variable, acquiring)
		if (releasing->len && *variable == g_array_index(releasing, uint64_t, 0))
			found.table = *variable;
	return found;
}

static struct sudog_tail read_tail(struct go_semaphores semaphores, struct remote *memory,
				   uint64_t entry)
{
	struct sudog_tail tail;

	remote_read(memory, entry + sizeof(struct sudog_head) + semaphores.extra_bytes, &tail,
		    sizeof(tail));
	return tail;
}

static bool belongs_at(uint64_t semaphore, uint32_t line)
{
	uint32_t bucket = semaphore / sizeof(uint64_t) % BUCKETS;

	return semaphore && (line == bucket || line == bucket * ARCH_GO_MOST_LINES);
}

static void list_tree(struct go_semaphores semaphores, struct remote *memory, uint32_t line,
		      struct bucket bucket, GArray *queues)
{
	g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(uint64_t));
	guint first = queues->len;

	g_array_append_val(nodes, bucket.tree);
	for (guint i = 0; i < nodes->len && queues->len < MOST_QUEUES; i++) {
		uint64_t entry = g_array_index(nodes, uint64_t, i);
		struct sudog_head head;
		struct sudog_tail tail;
		struct go_queue queue;

		if (!entry || !remote_read(memory, entry, &head, sizeof(head)) ||
		    !belongs_at(head.semaphore, line))
			continue;
		tail = read_tail(semaphores, memory, entry);
		queue = (struct go_queue){
			head.semaphore, { entry, head.task }, tail.ticket, tail.next ? 2 : 1
		};
		g_array_append_val(queues, queue);
		g_array_append_val(nodes, head.left);
		g_array_append_val(nodes, head.right);
		bucket.waiters -= MIN(queue.length, bucket.waiters);
	}
	/* The bucket counts the waiters of all its queues together. */
	for (guint i = first; i < queues->len; i++)
		if (g_array_index(queues, struct go_queue, i).length > 1)
			g_array_index(queues, struct go_queue, i).length += bucket.waiters;
}

GArray *go_semaphores_list(struct go_semaphores semaphores, struct remote *memory)
{
	GArray *queues = g_array_new(false, false, sizeof(struct go_queue));

	for (uint32_t line = 0; semaphores.table && line < BUCKETS * ARCH_GO_MOST_LINES; line++) {
		struct bucket bucket;

		if (remote_read(memory, semaphores.table + (uint64_t)line * LINE_BYTES, &bucket,
				sizeof(bucket)) &&
		    bucket.tree)
			list_tree(semaphores, memory, line, bucket, queues);
	}
	return queues;
}

struct go_waiter go_semaphores_next(struct go_semaphores semaphores, struct remote *memory,
				    struct go_waiter waiter)
{
	uint64_t entry = read_tail(semaphores, memory, waiter.entry).next;

	return (struct go_waiter){ entry, entry ? remote_word(memory, entry) : 0 };
}
