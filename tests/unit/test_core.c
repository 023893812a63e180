/* The kernel side's core, under scripted events. The times are simple enough to add up by hand. */
#include "tests/unit/core.h"

#define LOCK 1
#define AT(time) (START_NS + (time))

enum thread {
	SLOW = 1,
	FIRST,
	SECOND
};

static void test_a_slow_holder_is_charged_for_all_who_wait_and_a_quick_one_for_little(void)
{
	struct work *work = core_start();
	struct wait first = { 0 }, second = { 0 };
	struct books books;

	open_wait(&first, LOCK, 0, AT(0));
	open_wait(&second, LOCK, 0, AT(400));
	release(work, LOCK, SLOW, &first, AT(1000));
	close_wait(work, &first, FIRST, AT(1020));
	release(work, LOCK, FIRST, &second, AT(1030));
	close_wait(work, &second, SECOND, AT(1035));
	books = core_drain();
	g_assert_cmpuint(books.wait_ns[LOCK][FIRST], ==, 1020);
	g_assert_cmpuint(books.wait_ns[LOCK][SECOND], ==, 635);
	g_assert_cmpuint(books.blame_ns[LOCK][SLOW], ==, 1000 + 600);
	g_assert_cmpuint(books.blame_ns[LOCK][FIRST], ==, 10);
	g_assert_cmpuint(books.wakeup_ns[LOCK], ==, 2 * 20 + 5);
}

/* On two CPUs, the later event may be handled first. */
static void test_a_release_takes_nothing_of_a_waiter_that_came_after_it(void)
{
	struct work *work = core_start();
	struct wait first = { 0 }, second = { 0 };
	struct books books;

	open_wait(&first, LOCK, 0, AT(0));
	open_wait(&second, LOCK, 0, AT(1010));
	release(work, LOCK, SLOW, &first, AT(1000));
	close_wait(work, &first, FIRST, AT(1020));
	release(work, LOCK, FIRST, &second, AT(3000));
	close_wait(work, &second, SECOND, AT(3000));
	books = core_drain();
	g_assert_cmpuint(books.blame_ns[LOCK][SLOW], >=, 1000 - 10);
	g_assert_cmpuint(books.blame_ns[LOCK][SLOW], <=, 1000);
	g_assert_cmpuint(books.blame_ns[LOCK][FIRST], ==, 1980);
	g_assert_cmpuint(sum_of(books.blame_ns[LOCK]) + books.wakeup_ns[LOCK], ==, 1020 + 1990);
}

static void test_in_a_places_queue_a_release_leaves_the_time_before_its_waiter_came(void)
{
	const uint32_t flags = WAIT_OF(WAIT_KIND_SLEEP) | WAIT_BY_PLACE;
	struct work *work = core_start();
	struct wait first = { 0 }, second = { 0 };
	struct books books;

	open_wait(&first, LOCK, flags, AT(0));
	open_wait(&second, LOCK, flags, AT(900));
	release(work, LOCK, SECOND, &second, AT(910));
	books = core_drain();
	g_assert_cmpuint(books.blame_ns[LOCK][SECOND], >=, 10);
	g_assert_cmpuint(books.blame_ns[LOCK][SECOND], <=, 2ULL * 10);
}

static void test_a_wait_is_booked_once_however_often_it_is_closed_or_cut(void)
{
	struct work *work = core_start();
	struct wait wait = { 0 };
	struct books books;

	open_wait(&wait, LOCK, 0, AT(0));
	cut_wait(work, &wait, FIRST, AT(300));
	cut_wait(work, &wait, FIRST, AT(300));
	cut_wait(work, &wait, FIRST, AT(200));
	close_wait(work, &wait, FIRST, AT(500));
	close_wait(work, &wait, FIRST, AT(600));
	cut_wait(work, &wait, FIRST, AT(700));
	books = core_drain();
	g_assert_cmpuint(books.wait_ns[LOCK][FIRST], ==, 500);
	g_assert_cmpuint(books.waits, ==, 1);
	g_assert_cmpuint(books.longest_ns, ==, 500);
}

static void test_with_a_least_length_a_wait_counts_whole_or_not_at_all(void)
{
	struct work *work = core_start();
	struct wait first = { 0 }, second = { 0 };
	struct books books;

	settings.min_wait_ns = 400;
	open_wait(&first, LOCK, 0, AT(0));
	open_wait(&second, LOCK, 0, AT(0));
	cut_wait(work, &first, FIRST, AT(300));
	cut_wait(work, &second, SECOND, AT(300));
	close_wait(work, &first, FIRST, AT(399));
	close_wait(work, &second, SECOND, AT(400));
	books = core_drain();
	g_assert_cmpuint(books.wait_ns[LOCK][FIRST], ==, 0);
	g_assert_cmpuint(books.wait_ns[LOCK][SECOND], ==, 400);
	g_assert_cmpuint(books.waits, ==, 1);
}

static void test_a_holders_blame_is_shared_by_what_it_did_meanwhile(void)
{
	struct work *work = core_start();
	struct off_period before = { .from_ns = AT(0), .state = TASK_IS_SLEEPING },
			  during = { .from_ns = AT(1256), .state = TASK_IS_SLEEPING }, none = { 0 };
	struct history history = { .samples = { { .time_ns = AT(2000) } }, .sample_count = 1 };
	struct books books;

	history_add_period(&history, &before, AT(900));
	history_add_period(&history, &during, AT(1512));
	wait_charge(work, LOCK, &(struct holder){ .thread = SLOW }, HOLD_RELEASE,
		    (struct blame){ .ns = 4096, .since_ns = AT(1000), .at_ns = AT(2024) });
	history_add_hold(work, &history, &none, AT(1000), AT(2024));
	books = core_drain();
	g_assert_cmpuint(books.blame_ns[LOCK][SLOW], ==, 4096);
	g_assert_cmpuint(books.asleep_ns, ==, 1024);
	g_assert_cmpuint(books.running_ns, ==, 3072);
}

static bool announce(uint64_t id)
{
	struct lock_record *record = announce_begin_lock(id, HINT_NONE, 0);

	if (record)
		announce_end_lock(record);
	return record;
}

static void test_an_id_is_announced_once_and_again_if_the_ring_was_full(void)
{
	uint64_t id = 1;

	core_start();
	settings.ring_bytes = 4096;
	while (announce(id << 8))
		id++;
	g_assert_cmpuint(core_drain().announcements, ==, id - 1);
	g_assert_cmpuint(id - 1, ==, 4096 / ring_slot_bytes(sizeof(struct lock_record)));
	g_assert_false(announce(1 << 8));
	g_assert_true(announce(id << 8));
}

static void test_waiting_that_fits_neither_table_nor_ring_is_counted_as_lost(void)
{
	const uint64_t waits = 10ULL * TALLY_SETS;
	struct work *work = core_start();
	struct books books;

	settings.ring_bytes = 4096;
	for (uint64_t i = 0; i < waits; i++) {
		wait_pass(work, LOCK, 0, AT(0), AT(0), AT(7));
		work->booking.waiter.stacks.user = i;
		book(work, &work->cut, FIRST, OUTCOME_SLEPT);
	}
	books = core_drain();
	g_assert_cmpuint(work->head.lost.events, >, 0);
	g_assert_cmpuint(books.waits + work->head.lost.events, ==, waits);
	g_assert_cmpuint(books.wait_ns[LOCK][FIRST] + work->head.lost.user_ns, ==, 7 * waits);
}

static void test_a_task_that_finds_its_part_of_the_table_full_is_counted_as_lost(void)
{
	struct work *work = core_start();

	for (uint64_t key = 1; key <= TASK_WAYS; key++)
		open_wait(&task_wait_at(task_wait_claim(work, key))->wait, LOCK, 0, AT(0));
	g_assert_cmpuint(task_wait_claim(work, TASK_WAYS + 1), ==, NO_TASK);
	g_assert_cmpuint(work->head.lost.events, ==, 1);
	g_assert_true(task_wait_close(work, task_wait_at(task_wait_find(1)), true, AT(5)));
	g_assert_cmpuint(task_wait_claim(work, TASK_WAYS + 1), !=, NO_TASK);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(a_slow_holder_is_charged_for_all_who_wait_and_a_quick_one_for_little);
	ADD_TEST(a_release_takes_nothing_of_a_waiter_that_came_after_it);
	ADD_TEST(in_a_places_queue_a_release_leaves_the_time_before_its_waiter_came);
	ADD_TEST(a_wait_is_booked_once_however_often_it_is_closed_or_cut);
	ADD_TEST(with_a_least_length_a_wait_counts_whole_or_not_at_all);
	ADD_TEST(a_holders_blame_is_shared_by_what_it_did_meanwhile);
	ADD_TEST(an_id_is_announced_once_and_again_if_the_ring_was_full);
	ADD_TEST(waiting_that_fits_neither_table_nor_ring_is_counted_as_lost);
	ADD_TEST(a_task_that_finds_its_part_of_the_table_full_is_counted_as_lost);
	return g_test_run();
}
