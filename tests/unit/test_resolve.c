/* From records to rows, without root and without the kernel side. */
#include <pthread.h>
#include <semaphore.h>

#include "tests/unit/replay.h"

#define FUNCTION(name, result)                                                                     \
	static __attribute__((noinline)) int name(void)                                            \
	{                                                                                          \
		return result;                                                                     \
	}

FUNCTION(look_up, 1)
FUNCTION(insert, 2)
FUNCTION(rebuild, 3)
FUNCTION(next_job, 4)

static pthread_mutex_t table_lock, log_lock;
static pthread_cond_t has_work;
static sem_t seats;
static uint32_t own_words[4];

static struct tally wait_of(uint64_t thread, uint64_t word, uint64_t stack, uint64_t count,
			    uint64_t each_ns, struct wait_key key)
{
	key.bucket = bucket_of(each_ns);
	return (struct tally){ .key = { TALLY_WAIT, thread, word, { stack, 0 }, .wait = key },
			       .count = count,
			       .ns = count * each_ns,
			       .wait.longest_ns = each_ns };
}

static struct tally hold_of(uint64_t thread, uint64_t lock, uint64_t stack, uint64_t blame_ns)
{
	return (struct tally){ .key = { TALLY_HOLD, thread, lock, { stack, 0 } },
			       .count = 1,
			       .ns = blame_ns };
}

static const struct lock *lock_named(const struct profile *profile, const char *name)
{
	for (guint i = 0; i < profile->locks->len; i++)
		if (!strcmp(((struct lock *)profile->locks->pdata[i])->info.name, name))
			return profile->locks->pdata[i];
	g_error("no lock is named %s", name);
}

static struct wait_stats total_of(const struct lock *lock)
{
	struct wait_stats sum = { 0 };

	for (guint i = 0; i < lock->waits->len; i++)
		wait_stats_add(&sum, &((struct wait_row *)lock->waits->pdata[i])->stats);
	g_clear_pointer(&sum.histogram.bins, g_free);
	return sum;
}

static const char *caller_of(const struct stack *stack)
{
	return stack->frames[stack->depth - 1]->function;
}

static const struct hold_row *only_hold_of(const struct lock *lock)
{
	g_assert_cmpuint(lock->holds->len, ==, 1);
	return lock->holds->pdata[0];
}

static void test_a_mutex_gets_its_name_its_waiter_and_its_holder(void)
{
	g_autoptr(replay_t) replay = replay_create();
	uint64_t waiter = announce_thread(replay, 11), holder = announce_thread(replay, 12);
	uint64_t word = announce_word(replay, &table_lock);
	uint64_t locking = announce_stack(replay, pthread_mutex_lock, look_up);
	struct wait_key key = { .flags = WAIT_ON_TWO };

	/* As from two CPUs, and before the hold's lock is known. */
	send_tally(replay, hold_of(holder, word,
				   announce_stack(replay, pthread_mutex_unlock, rebuild), 9 * MS));
	send_tally(replay, wait_of(waiter, word, locking, 3, 2 * MS, key));
	send_tally(replay, wait_of(waiter, word, locking, 2, 2 * MS, key));

	g_autoptr(profile_t) profile = finish(replay);
	const struct lock *lock = lock_named(profile, "table_lock");
	const struct wait_row *row = lock->waits->pdata[0];

	g_assert_cmpstr(lock->info.type, ==, "pthread_mutex");
	g_assert_false(lock->info.idle || lock->info.inferred);
	g_assert_cmpuint(row->stats.wait_ns, ==, 10 * MS);
	g_assert_cmpuint(row->stats.contended, ==, 5);
	g_assert_cmpuint(row->thread->tid, ==, 11);
	g_assert_cmpstr(caller_of(row->stack), ==, "look_up");
	g_assert_cmpuint(only_hold_of(lock)->blame_ns, ==, 9 * MS);
	g_assert_cmpuint(only_hold_of(lock)->thread->tid, ==, 12);
	g_assert_cmpstr(caller_of(only_hold_of(lock)->stack), ==, "rebuild");
}

static void test_an_acquisition_that_sleeps_again_counts_once(void)
{
	g_autoptr(replay_t) replay = replay_create();
	uint64_t thread = announce_thread(replay, 11), word = announce_word(replay, &table_lock);
	uint64_t stack = announce_stack(replay, pthread_mutex_lock, look_up);
	struct wait_key again = { .is_continued = true, .from_bucket = bucket_of(MS) };
	struct tally second = wait_of(thread, word, stack, 1, 5 * MS, again);

	second.ns = 4 * MS;
	send_tally(replay, wait_of(thread, word, stack, 1, MS, (struct wait_key){ 0 }));
	send_tally(replay, second);

	g_autoptr(profile_t) profile = finish(replay);
	struct wait_stats total = total_of(lock_named(profile, "table_lock"));

	g_assert_cmpuint(total.contended, ==, 1);
	g_assert_cmpuint(total.sleeps, ==, 2);
	g_assert_cmpuint(total.wait_ns, ==, 5 * MS);
	g_assert_cmpuint(total.max_ns, ==, 5 * MS);
}

static void test_a_lost_stack_costs_no_time_and_a_lost_word_is_counted(void)
{
	g_autoptr(replay_t) replay = replay_create();
	uint64_t thread = announce_thread(replay, 11), word = announce_word(replay, &table_lock);
	uint64_t stack = announce_stack(replay, pthread_mutex_lock, look_up), never_sent = 999;

	send_tally(replay, wait_of(thread, word, never_sent, 1, 3 * MS, (struct wait_key){ 0 }));
	send_tally(replay, wait_of(thread, word, stack, 1, MS, (struct wait_key){ 0 }));
	send_tally(replay, wait_of(thread, never_sent, stack, 2, 7 * MS, (struct wait_key){ 0 }));

	g_autoptr(profile_t) profile = finish(replay);

	g_assert_cmpuint(total_of(lock_named(profile, "table_lock")).wait_ns, ==, 4 * MS);
	g_assert_cmpuint(profile->lost.stacks, ==, 1);
	g_assert_cmpuint(profile->lost.events, ==, 2);
	g_assert_cmpuint(profile->lost.layer_ns[LAYER_USER], ==, 14 * MS);
}

/* 100 waits of 1 ms on a crowded word; so many of them have each of the two signs. */
static bool is_inferred(uintptr_t function, const void *address, uint32_t sign, uint64_t with_sign,
			uint64_t kept_turns)
{
	g_autoptr(replay_t) replay = replay_create();
	uint64_t thread = announce_thread(replay, 11), word = announce_word(replay, address);
	uint64_t stack = announce_stack(replay, function, look_up);
	const uint64_t counts[] = { with_sign, kept_turns, 100 - with_sign - kept_turns };
	const uint32_t signs[] = { sign, SIGN_KEPT_TURN, 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
		send_tally(replay, wait_of(thread, word, stack, counts[i], MS,
					   (struct wait_key){ .flags = WAIT_BITSET | WAIT_CROWDED,
							      .signs = SIGN_WATCHED | signs[i] }));

	g_autoptr(profile_t) profile = finish(replay);
	const struct lock *lock = profile->locks->pdata[0];

	g_assert_cmpuint(profile->locks->len, ==, 1);
	g_assert_cmpint(lock->info.idle, !=, lock->info.inferred);
	return lock->info.inferred;
}

static void test_behaviour_decides_whether_a_condvar_or_a_semaphore_is_a_lock(void)
{
	uintptr_t condvar = (uintptr_t)pthread_cond_wait, semaphore = (uintptr_t)sem_wait;
	const void *word = (char *)&has_work + 40;

	g_assert_true(is_inferred(condvar, word, SIGN_PASSED_ON, 60, 0));
	g_assert_false(is_inferred(condvar, word, SIGN_PASSED_ON, 20, 0));
	g_assert_false(is_inferred(condvar, word, SIGN_PASSED_ON, 60, 30));
	g_assert_false(is_inferred(condvar, word, SIGN_BY_PAST_WAITER, 90, 0));
	g_assert_true(is_inferred(semaphore, &seats, SIGN_BY_PAST_WAITER, 90, 0));
	g_assert_false(is_inferred(semaphore, &seats, SIGN_BY_PAST_WAITER, 30, 0));
}

static void test_places_that_one_release_wakes_become_one_lock(void)
{
	g_autoptr(replay_t) replay = replay_create();
	uint64_t stacks[] = { announce_stack(replay, syscall, look_up),
			      announce_stack(replay, syscall, insert),
			      announce_stack(replay, syscall, next_job) };
	uint64_t release = announce_stack(replay, syscall, rebuild);
	uint64_t thread = announce_thread(replay, 11);
	struct place first = ask(replay, stacks[0], 0), second = ask(replay, stacks[1], 0);
	struct place idle = ask(replay, stacks[2], 0);

	g_assert_true(first.flags & PLACE_UNSURE);
	g_assert_cmpuint(first.queue, !=, second.queue);
	hand_over(replay, release, first);
	hand_over(replay, release, second);
	g_assert_cmpuint(place_of(replay, stacks[0]).queue, ==, place_of(replay, stacks[1]).queue);
	g_assert_cmpuint(place_of(replay, stacks[2]).queue, ==, idle.queue);
	for (size_t i = 0; i < G_N_ELEMENTS(stacks); i++) {
		struct wait_key key = { .flags = WAIT_BY_PLACE,
					.signs = SIGN_WATCHED | (i < 2 ? SIGN_PASSED_ON : 0) };

		send_tally(replay, wait_of(thread, announce_word(replay, &own_words[i]), stacks[i],
					   30 - 10 * i, MS, key));
	}
	send_tally(replay, hold_of(thread, place_queue_id(second.queue), release, 45 * MS));

	g_autoptr(profile_t) profile = finish(replay);
	const struct lock *lock = lock_named(profile, "futex in look_up");

	g_assert_cmpuint(profile->locks->len, ==, 2);
	g_assert_true(lock->info.inferred);
	g_assert_cmpuint(total_of(lock).wait_ns, ==, 50 * MS);
	g_assert_cmpuint(only_hold_of(lock)->blame_ns, ==, 45 * MS);
	g_assert_true(lock_named(profile, "own_words[2]")->info.idle);
}

static void sleep_on(struct replay *replay, uint32_t tid, pthread_mutex_t *mutex, uint32_t owner)
{
	struct thread_snapshot snapshot = {
		.thread = announce_thread(replay, tid),
		.sleep_id = tid,
		.stall_id = tid,
		.user_stack = announce_stack(replay, pthread_mutex_lock, insert),
		.lock = announce_word(replay, mutex),
		.address = (uintptr_t)mutex,
		.pid = getpid(),
		.tid = getpid(), /* whose memory is read */
		.inner_tid = tid,
		.wait_flags = WAIT_ON_TWO,
		.state = TASK_IS_SLEEPING,
	};

	mutex->__data.__lock = 2;
	mutex->__data.__owner = (int)owner;
	g_array_append_val(replay->snapshots, snapshot);
}

static guint count_deadlocks(uint32_t second_owner)
{
	g_autoptr(replay_t) replay = replay_create();
	struct thread_snapshot runner = { .pid = getpid(), .tid = getpid(), .inner_tid = 13 };

	sleep_on(replay, 11, &table_lock, 12);
	sleep_on(replay, 12, &log_lock, second_owner);
	g_array_append_val(replay->snapshots, runner);

	g_autoptr(profile_t) profile = finish(replay);

	return profile->deadlocks->len;
}

static void test_owners_in_a_cycle_are_a_deadlock_and_in_a_chain_are_none(void)
{
	g_assert_cmpuint(count_deadlocks(11), ==, 1);
	g_assert_cmpuint(count_deadlocks(13), ==, 0);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(a_mutex_gets_its_name_its_waiter_and_its_holder);
	ADD_TEST(an_acquisition_that_sleeps_again_counts_once);
	ADD_TEST(a_lost_stack_costs_no_time_and_a_lost_word_is_counted);
	ADD_TEST(behaviour_decides_whether_a_condvar_or_a_semaphore_is_a_lock);
	ADD_TEST(places_that_one_release_wakes_become_one_lock);
	ADD_TEST(owners_in_a_cycle_are_a_deadlock_and_in_a_chain_are_none);
	return g_test_run();
}
