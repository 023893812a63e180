/*
 * The writer fills an open batch, and publishes it by linking it to the end of a list. An eventfd
 * counts the published batches, so the reader can poll for one. Atomic sums of their sizes decide
 * which records are still let in.
 */
#include "trace/backlog.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"

/*
 * The batches are a list, to which the writer adds at `newest`. So that the two sides never change
 * the same link, the list begins with the batch that was taken last, or at first an empty one.
 */
struct backlog {
	size_t most_bytes;
	int waiting_fd; /* a semaphore that counts the batches not yet taken */
	atomic_size_t size_bytes;
	atomic_size_t copy_bytes;
	atomic_uint edges;

	/* The writer's. */
	struct batch *open;
	struct batch *newest;

	/* The reader's. */
	struct batch *taken;
	struct batch *previewed;
};

static struct batch *batch_create(void)
{
	struct batch *batch = g_new0(struct batch, 1);

	batch->records = g_byte_array_new();
	return batch;
}

static void batch_clear(struct batch *batch)
{
	g_clear_pointer(&batch->records, g_byte_array_unref);
	g_clear_pointer(&batch->scan, scan_destroy);
	g_clear_pointer(&batch->edge, g_free);
}

static void destroy_batches(struct batch *batch)
{
	while (batch) {
		struct batch *next = batch->next;

		batch_clear(batch);
		g_free(batch);
		batch = next;
	}
}

struct backlog *backlog_create(size_t most_bytes, GError **error)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
	struct backlog *backlog;

	if (fd < 0) {
		(void)fail(error, "cannot make an eventfd: %s; raise ulimit -n", g_strerror(errno));
		return NULL;
	}
	backlog = g_new0(struct backlog, 1);
	backlog->most_bytes = most_bytes;
	backlog->waiting_fd = fd;
	backlog->open = batch_create();
	backlog->newest = backlog->taken = backlog->previewed = batch_create();
	return backlog;
}

void backlog_destroy(struct backlog *backlog)
{
	if (!backlog)
		return;
	destroy_batches(backlog->open);
	destroy_batches(backlog->taken);
	close(backlog->waiting_fd);
	g_free(backlog);
}

static size_t padded(size_t size_bytes)
{
	return (size_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

bool backlog_has_room(const struct backlog *backlog, enum priority priority)
{
	return backlog->size_bytes + backlog->open->records->len <
	       backlog->most_bytes / 8 * priority;
}

/* A script may belong to the copy that follows it. */
static bool jumps_queue(const struct record_header *record)
{
	return record->kind == RECORD_COPY || record->kind == RECORD_SCRIPT;
}

bool backlog_add(struct backlog *backlog, enum priority priority,
		 const struct record_header *record, size_t size_bytes)
{
	GByteArray *records = backlog->open->records;
	uint64_t size = size_bytes;

	if (!backlog_has_room(backlog, priority))
		return false;
	g_byte_array_append(records, (const void *)&size, sizeof(size));
	g_byte_array_append(records, (const void *)record, size_bytes);
	g_byte_array_set_size(records, padded(records->len));
	if (jumps_queue(record))
		backlog->open->copy_bytes += size_bytes;
	return true;
}

void backlog_publish(struct backlog *backlog, uint64_t time_ns, struct scan *scan,
		     struct edge *edge)
{
	struct batch *batch = backlog->open;

	if (!batch->records->len && !scan && !edge)
		return;
	batch->time_ns = time_ns;
	batch->scan = scan;
	batch->edge = edge;
	batch->size_bytes = sizeof(*batch) + batch->records->len +
			    (scan ? scan->snapshots->len * sizeof(struct thread_snapshot) : 0);
	backlog->size_bytes += batch->size_bytes;
	backlog->copy_bytes += batch->copy_bytes;
	backlog->edges += !!edge;
	__atomic_store_n(&backlog->newest->next, batch, __ATOMIC_RELEASE);
	backlog->newest = batch;
	backlog->open = batch_create();
	eventfd_write(backlog->waiting_fd, 1);
}

size_t backlog_copy_bytes(const struct backlog *backlog)
{
	return backlog->copy_bytes + backlog->open->copy_bytes;
}

int backlog_fd(const struct backlog *backlog)
{
	return backlog->waiting_fd;
}

static struct batch *next_of(const struct batch *batch)
{
	return __atomic_load_n(&batch->next, __ATOMIC_ACQUIRE);
}

const struct batch *backlog_take(struct backlog *backlog)
{
	struct batch *spent = backlog->taken;
	eventfd_t one;

	if (eventfd_read(backlog->waiting_fd, &one))
		return NULL;
	backlog->taken = next_of(spent);
	if (backlog->previewed == spent)
		backlog->previewed = backlog->taken;
	batch_clear(spent);
	g_free(spent);
	return backlog->taken;
}

void backlog_release(struct backlog *backlog)
{
	struct batch *batch = backlog->taken;

	backlog->size_bytes -= batch->size_bytes;
	backlog->copy_bytes -= batch->copy_bytes;
	backlog->edges -= !!batch->edge;
	batch_clear(batch);
}

static void visit(const struct batch *batch, bool only_copies, record_handler handle, void *context)
{
	for (size_t at = 0; at < batch->records->len;) {
		const uint64_t *size = (const void *)(batch->records->data + at);
		const struct record_header *record = (const void *)(size + 1);

		if (!only_copies || jumps_queue(record))
			handle(context, record, *size);
		at += sizeof(*size) + padded(*size);
	}
}

void batch_visit(const struct batch *batch, record_handler handle, void *context)
{
	visit(batch, false, handle, context);
}

void backlog_preview_copies(struct backlog *backlog, record_handler handle, void *context)
{
	for (struct batch *batch; (batch = next_of(backlog->previewed)); backlog->previewed = batch)
		if (batch->copy_bytes)
			visit(batch, true, handle, context);
}

uint32_t backlog_count_edges(const struct backlog *backlog)
{
	return backlog->edges;
}
