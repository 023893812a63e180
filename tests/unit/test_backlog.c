/* The queue between the thread that collects records and the one that reads them. */
#include <poll.h>

#include "trace/backlog.h"

#define MOST_BYTES 65536
#define RECORDS 200000

/* Every seventh is a stack copy, and most sizes are no multiple of a word. */
static bool is_copy(uint64_t id)
{
	return id % 7 == 0;
}

static size_t size_of(uint64_t id)
{
	return sizeof(struct record_header) + id % 13;
}

static bool add(struct backlog *backlog, enum priority priority, uint64_t id)
{
	struct record_header record[2] = { { .kind = is_copy(id) ? RECORD_COPY : RECORD_TALLY,
					     .id = id } };

	return backlog_add(backlog, priority, record, size_of(id));
}

static void expect_next(void *context, const struct record_header *record, size_t size_bytes)
{
	uint64_t *next_id = context;

	g_assert_cmpuint((uintptr_t)record % sizeof(uint64_t), ==, 0);
	g_assert_cmpuint(record->id, ==, (*next_id)++);
	g_assert_cmpuint(size_bytes, ==, size_of(record->id));
}

static void add_id(void *ids, const struct record_header *record, size_t size_bytes)
{
	(void)size_bytes;
	g_string_append_printf(ids, "%llu ", record->id);
}

static void *write_all(void *backlog)
{
	for (uint64_t id = 0; id < RECORDS; id++) {
		while (!add(backlog, PRIORITY_EVENT, id))
			g_usleep(100);
		if (id % 100 == 99)
			backlog_publish(backlog, id, NULL, NULL);
	}
	return NULL;
}

static void test_records_reach_another_thread_whole_and_in_order(void)
{
	struct backlog *backlog = backlog_create(MOST_BYTES, NULL);
	GThread *writer = g_thread_new("writer", write_all, backlog);
	struct pollfd waiting = { .fd = backlog_fd(backlog), .events = POLLIN };

	for (uint64_t next_id = 0; next_id < RECORDS; backlog_release(backlog)) {
		g_assert_cmpint(poll(&waiting, 1, -1), ==, 1);
		batch_visit(backlog_take(backlog), expect_next, &next_id);
	}
	g_thread_join(writer);
	g_assert_null(backlog_take(backlog));
	g_assert_cmpuint(backlog_copy_bytes(backlog), ==, 0);
	backlog_destroy(backlog);
}

static void test_it_is_bounded_and_the_last_room_is_for_essentials(void)
{
	struct backlog *backlog = backlog_create(MOST_BYTES, NULL);
	size_t count = 0;

	while (count < MOST_BYTES && add(backlog, PRIORITY_EVENT, 13))
		count++;
	g_assert_cmpuint(count * size_of(13), >, MOST_BYTES / 2);
	backlog_publish(backlog, 0, NULL, NULL);
	g_assert_false(add(backlog, PRIORITY_EVENT, 13));
	g_assert_true(add(backlog, PRIORITY_DETAIL, 13));
	while (count < MOST_BYTES && add(backlog, PRIORITY_DETAIL, 13))
		count++;
	g_assert_true(add(backlog, PRIORITY_ESSENTIAL, 13));
	while (count < MOST_BYTES && add(backlog, PRIORITY_ESSENTIAL, 13))
		count++;
	g_assert_cmpuint(count * size_of(13), <, MOST_BYTES);
	backlog_take(backlog);
	backlog_release(backlog);
	g_assert_true(add(backlog, PRIORITY_EVENT, 13));
	backlog_destroy(backlog);
}

static void test_copies_are_shown_once_before_their_turn(void)
{
	struct backlog *backlog = backlog_create(MOST_BYTES, NULL);
	g_autoptr(GString) ids = g_string_new(NULL);

	for (uint64_t id = 0; id < 30; id++) {
		add(backlog, PRIORITY_ESSENTIAL, id);
		if (id % 10 == 9)
			backlog_publish(backlog, id, NULL, NULL);
	}
	backlog_take(backlog);
	backlog_preview_copies(backlog, add_id, ids);
	backlog_release(backlog);
	backlog_take(backlog);
	backlog_preview_copies(backlog, add_id, ids);
	g_assert_cmpstr(ids->str, ==, "14 21 28 ");
	g_assert_cmpuint(backlog_copy_bytes(backlog), ==, size_of(14) + size_of(21) + size_of(28));
	backlog_destroy(backlog);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/records-reach-another-thread-whole-and-in-order",
			test_records_reach_another_thread_whole_and_in_order);
	g_test_add_func("/it-is-bounded-and-the-last-room-is-for-essentials",
			test_it_is_bounded_and_the_last_room_is_for_essentials);
	g_test_add_func("/copies-are-shown-once-before-their-turn",
			test_copies_are_shown_once_before_their_turn);
	return g_test_run();
}
