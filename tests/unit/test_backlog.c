/* The backlog that stands in for the ring while its reader is busy. */
#include <glib.h>
#include <stdint.h>

#include "capture/backlog.h"

#define RING_BYTES 4096
#define COPY_BYTES (RING_BYTES / 4)

struct source {
	struct backlog *backlog;
	struct control control;
	GAsyncQueue *refused;
	uint64_t given;
	uint64_t handled;
	size_t given_bytes;
};

/* The first two are stack copies, and the rest have sizes that are no multiple of a word. */
static size_t size_of(uint64_t id)
{
	return id < 2 ? COPY_BYTES : sizeof(struct record_header) + id % 13;
}

static void give_without_end(void *context)
{
	struct source *source = context;
	struct record_header records[COPY_BYTES / sizeof(struct record_header) + 1] = { 0 };

	do {
		records->id = source->given++;
		records->kind = records->id < 2 ? RECORD_COPY : RECORD_TALLY;
		source->given_bytes += size_of(records->id);
	} while (!backlog_add(source->backlog, records, size_of(records->id)));
	g_async_queue_push(source->refused, source);
}

static int check_record(void *context, void *record, size_t size_bytes)
{
	struct source *source = context;

	g_assert_null(source->backlog);
	g_assert_cmpuint((uintptr_t)record % sizeof(uint64_t), ==, 0);
	g_assert_cmpuint(((struct record_header *)record)->id, ==, source->handled);
	g_assert_cmpuint(size_bytes, ==, size_of(source->handled));
	source->handled++;
	return 0;
}

static void test_keeps_some_rings_of_records_in_order_and_counts_copies(void)
{
	struct source source = { .refused = g_async_queue_new() };

	backlog_start(&source.backlog, &source.control, RING_BYTES, give_without_end, &source);
	g_async_queue_pop(source.refused);
	g_assert_cmpuint(source.control.backlog_fill, ==, 64 / 2);
	backlog_finish(&source.backlog, check_record);
	g_assert_cmpuint(source.handled, ==, source.given);
	g_assert_cmpuint(source.given_bytes / RING_BYTES, >=, 2);
	g_assert_cmpuint(source.given_bytes / RING_BYTES, <=, 4);
	g_assert_cmpuint(source.control.backlog_fill, ==, 0);
	g_async_queue_unref(source.refused);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/keeps-some-rings-of-records-in-order-and-counts-copies",
			test_keeps_some_rings_of_records_in_order_and_counts_copies);
	return g_test_run();
}
