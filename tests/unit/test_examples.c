/* How the sampler's time gets its stacks, counts and holders from what the hooks saw in a burst. */
#include <pthread.h>

#include "tests/unit/replay.h"

#define ADD_TEST(name) g_test_add_func("/" #name, test_##name)
#define MS 1000000ULL
#define SITE 77

/* Their bodies differ, so that the compiler does not make one function of them. */
#define CALLER(name)                                                                               \
	static __attribute__((noinline)) const char *name(void)                                    \
	{                                                                                          \
		return #name;                                                                      \
	}

CALLER(look_up)
CALLER(insert)
CALLER(rebuild)

static pthread_mutex_t locks[5];

/* A trace of one second, a tenth of which was hooked. */
static struct replay *start(void)
{
	struct replay *replay = replay_create();

	assembler_set_clock(replay->assembler, (struct trace_clock){ 1000 * MS, 900 * MS });
	return replay;
}

static void send_hooked(struct replay *replay, uint64_t thread, uint64_t word, uint64_t stack,
			uint64_t count)
{
	send_tally(replay, (struct tally){ { TALLY_WAIT,
					     thread,
					     word,
					     { .user = stack },
					     .wait = { WAIT_ON_TWO, .site = SITE } },
					   count,
					   count * MS / 10,
					   .wait.longest_ns = MS / 10 });
}

static void send_samples(struct replay *replay, uint64_t thread, uint64_t word,
			 uint64_t in_each_lane)
{
	for (int lane = 0; lane < BRIEF_LANES; lane++)
		send_tally(replay,
			   (struct tally){ { TALLY_WAIT, thread, word,
					     .wait = { WAIT_ON_TWO, .basis = BASIS_BRIEF + lane,
						       .site = SITE } },
					   in_each_lane,
					   in_each_lane * 4 * MS,
					   .wait = { 0 } });
}

static const struct lock *lock_at(const struct profile *profile, const void *address)
{
	FOR_EACH_POINTER (const struct lock, lock, profile->locks)
		if (lock->info.address == (uintptr_t)address)
			return lock;
	g_assert_not_reached();
}

static bool calls(const struct stack *stack, const char *function)
{
	for (uint32_t i = 0; i < stack->depth; i++)
		if (!g_strcmp0(stack->frames[i]->function, function))
			return true;
	return false;
}

/* NULL stands for any function. */
static struct wait_stats waits_in(const struct lock *lock, const char *function)
{
	struct wait_stats sum = { 0 };

	FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
		if (function && !calls(row->stack, function))
			continue;
		sum.wait_ns += row->stats.wait_ns;
		sum.contended += row->stats.contended;
		sum.variance_us2 += row->stats.variance_us2;
	}
	return sum;
}

static void test_samples_are_shared_as_their_examples_are_and_keep_their_total(void)
{
	g_autoptr(replay_t) replay = start();
	uint64_t thread = announce_thread(replay, 1), word = announce_word(replay, locks);
	g_autoptr(profile_t) profile = NULL;
	const struct lock *lock;

	send_hooked(replay, thread, word, announce_stack(replay, pthread_mutex_lock, look_up), 300);
	send_hooked(replay, thread, word, announce_stack(replay, pthread_mutex_lock, insert), 100);
	send_samples(replay, thread, word, 30);
	profile = finish(replay);
	lock = lock_at(profile, locks);
	g_assert_cmpfloat_with_epsilon(waits_in(lock, NULL).wait_ns, 1000 * MS, MS / 100.0);
	g_assert_cmpfloat_with_epsilon(waits_in(lock, "insert").wait_ns, 250 * MS, 15 * MS);
	g_assert_cmpfloat_with_epsilon(waits_in(lock, NULL).contended, 10000, 50);
	g_assert_cmpuint(waits_in(lock, NULL).variance_us2, >, 0);
	g_assert_cmphex(replay->last_verdict, ==, sleep_key(SITE, word) | SLEEP_FOR_LOCK);
}

/* Returns how much of a new word's waiting goes to a caller that has waited for so many others. */
static uint64_t borrowed_ns(int known_words)
{
	g_autoptr(replay_t) replay = start();
	uint64_t thread = announce_thread(replay, 1);
	uint64_t stack = announce_stack(replay, pthread_mutex_lock, look_up);
	g_autoptr(profile_t) profile = NULL;
	const struct lock *lock;

	for (int i = 1; i <= known_words; i++)
		send_hooked(replay, thread, announce_word(replay, &locks[i]), stack, 100);
	send_samples(replay, thread, announce_word(replay, locks), 10);
	profile = finish(replay);
	lock = lock_at(profile, locks);
	g_assert_cmpstr(lock->info.type, ==, "pthread_mutex");
	g_assert_cmpuint(waits_in(lock, NULL).wait_ns, ==, 320 * MS);
	return waits_in(lock, "look_up").wait_ns;
}

static void test_a_new_word_gets_the_callers_of_others_only_if_they_are_a_family(void)
{
	g_assert_cmpuint(borrowed_ns(1), ==, 0);
	g_assert_cmpuint(borrowed_ns(4), ==, 320 * MS);
}

static void send_holds(struct replay *replay, uint64_t word, uint64_t stack, uint64_t count,
		       uint64_t each_ns)
{
	send_tally(replay, (struct tally){ { TALLY_HOLD,
					     announce_thread(replay, 2),
					     word,
					     { .user = stack },
					     .words = { 0 } },
					   count,
					   count * each_ns,
					   .hold.held_ns = count * each_ns });
}

static uint64_t blame_ns(const struct lock *lock, const char *function)
{
	uint64_t sum_ns = 0;

	FOR_EACH_POINTER (const struct hold_row, row, lock->holds)
		sum_ns += calls(row->stack, function) ? row->blame_ns : 0;
	return sum_ns;
}

static struct profile *blame(struct replay *replay, uint64_t samples_in_each_lane)
{
	uint64_t thread = announce_thread(replay, 1), word = announce_word(replay, locks);

	send_hooked(replay, thread, word, announce_stack(replay, pthread_mutex_lock, look_up), 100);
	send_holds(replay, word, announce_stack(replay, pthread_mutex_unlock, insert), 100,
		   MS / 10);
	send_holds(replay, word, announce_stack(replay, pthread_mutex_unlock, rebuild), 1, 80 * MS);
	send_samples(replay, thread, word, samples_in_each_lane);
	return finish(replay);
}

static void test_brief_waits_are_blamed_on_the_short_holds_and_not_on_a_stall(void)
{
	g_autoptr(replay_t) replay = start();
	g_autoptr(profile_t) profile = blame(replay, 3);

	g_assert_cmpfloat_with_epsilon(blame_ns(lock_at(profile, locks), "insert"), 106 * MS, MS);
	g_assert_cmpuint(blame_ns(lock_at(profile, locks), "rebuild"), ==, 80 * MS);
}

static void test_far_more_waiting_than_a_burst_has_seen_is_mostly_blamed_on_no_one(void)
{
	g_autoptr(replay_t) replay = start();
	g_autoptr(profile_t) profile = blame(replay, 300);
	const struct lock *lock = lock_at(profile, locks);

	g_assert_cmpuint(blame_ns(lock, "insert"), >, 100 * MS);
	g_assert_cmpuint(blame_ns(lock, "insert"), <, waits_in(lock, NULL).wait_ns / 10);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(samples_are_shared_as_their_examples_are_and_keep_their_total);
	ADD_TEST(a_new_word_gets_the_callers_of_others_only_if_they_are_a_family);
	ADD_TEST(brief_waits_are_blamed_on_the_short_holds_and_not_on_a_stall);
	ADD_TEST(far_more_waiting_than_a_burst_has_seen_is_mostly_blamed_on_no_one);
	return g_test_run();
}
