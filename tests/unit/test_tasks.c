/* What successive lists of tasks show, and how scripted places of tasks are judged. */
#include "profile/traits.h"
#include "resolve/tasks/task_memory.h"
#include "tests/unit/builder.h"

#define LOOK_NS (100 * MS)
#define LEDGER 0x1000
#define STOCK 0x2000

struct looks {
	struct task_memory *memory;
	struct task_list list;
	uint64_t now_ns;
	guint left, finished, cycles;
};

static void count_leaver(void *context, G_GNUC_UNUSED const struct known_task *task,
			 bool has_finished)
{
	((struct looks *)context)->left++;
	((struct looks *)context)->finished += has_finished;
}

static void count_cycle(void *context, const GPtrArray *cycle)
{
	g_assert_cmpuint(cycle->len, ==, 2);
	((struct looks *)context)->cycles++;
}

static struct looks looks_begin(void)
{
	return (struct looks){ task_memory_create(), task_list_create(NULL), .now_ns = SECOND };
}

static void looks_end(struct looks *looks)
{
	task_memory_destroy(looks->memory);
	task_list_clear(&looks->list);
}

/* Both arrays end in zeros. */
static void look(struct looks *looks, const struct task *tasks, const struct task_hold *holds)
{
	task_list_begin(&looks->list, NULL);
	for (; tasks->id; tasks++)
		task_list_add(&looks->list, tasks);
	for (; holds && holds->resource; holds++)
		task_list_add_hold(&looks->list, holds);
	task_memory_update(looks->memory, &looks->list, looks->now_ns, looks->now_ns + LOOK_NS,
			   (struct leave_handler){ count_leaver, looks });
	looks->now_ns += LOOK_NS;
	looks->cycles = 0;
	task_memory_find_cycles(looks->memory, &looks->list, count_cycle, looks);
}

static struct task waiter(uint64_t id, uint64_t mark, uint64_t lock)
{
	return (struct task){ id, mark, TASK_LOCK, .resource = lock };
}

static void test_a_lock_is_unreleased_until_one_of_its_waiters_moves(void)
{
	struct looks looks = looks_begin();

	for (int i = 0; i < 5; i++) {
		look(&looks, (struct task[]){ waiter(1, 7, LEDGER), waiter(2, 7, LEDGER), { 0 } },
		     NULL);
		g_assert_cmpuint(task_memory_unreleased_since_ns(looks.memory, LEDGER), ==,
				 i < 2 ? 0 : SECOND);
	}
	look(&looks, (struct task[]){ waiter(1, 8, LEDGER), { 0 } }, NULL);
	g_assert_cmpuint(task_memory_unreleased_since_ns(looks.memory, LEDGER), ==, 0);
	g_assert_cmpuint(looks.left, ==, 2);
	g_assert_cmpuint(looks.finished, ==, 1);
	looks_end(&looks);
}

static void test_waiters_that_give_up_are_no_release_if_the_holder_sleeps_on(void)
{
	struct looks looks = looks_begin();

	for (uint64_t i = 0; i < 5; i++)
		look(&looks,
		     (struct task[]){
			     waiter(10 + i, 0, LEDGER), { 1, 7, .wait = TASK_SLEEP }, { 0 } },
		     (struct task_hold[]){ { LEDGER, 1, .is_sure = true }, { 0 } });
	g_assert_cmpuint(task_memory_unreleased_since_ns(looks.memory, LEDGER), ==, SECOND);
	looks_end(&looks);
}

static guint count_cycles(bool is_sure, bool has_timeout, bool moves, int look_count)
{
	struct looks looks = looks_begin();
	guint cycles;

	for (int i = 0; i < look_count; i++) {
		struct task tasks[] = { waiter(3, 0, STOCK),
					waiter(1, moves * i, LEDGER),
					waiter(2, 0, STOCK),
					{ 0 } };

		tasks[1].has_timeout = has_timeout;
		look(&looks, tasks,
		     (struct task_hold[]){ { LEDGER, 2, .is_sure = is_sure },
					   { STOCK, 1, .is_sure = true },
					   { 0 } });
	}
	cycles = looks.cycles;
	looks_end(&looks);
	return cycles;
}

static void test_only_a_cycle_that_is_sure_and_lasts_is_a_deadlock(void)
{
	g_assert_cmpuint(count_cycles(true, false, false, 3), ==, 1);
	g_assert_cmpuint(count_cycles(true, false, false, 2), ==, 0);
	g_assert_cmpuint(count_cycles(false, false, false, 9), ==, 0);
	g_assert_cmpuint(count_cycles(true, true, false, 9), ==, 0);
	g_assert_cmpuint(count_cycles(true, false, true, 9), ==, 0);
}

static void test_successive_samples_have_each_task_once(void)
{
	const uint64_t count = 100000, stride = count / TASKS_MOST_LISTED + 1;
	g_autofree uint8_t *times = g_malloc0(count);
	g_autoptr(remote_t) memory = remote_create(0);
	struct task_list list = task_list_create(NULL);

	for (uint64_t round = 0; round < stride; round++) {
		task_list_begin(&list, memory);
		for (uint64_t i = 0; i < count; i++)
			times[i] += task_list_includes(&list, i, count);
		g_assert_cmpuint(list.looked_at, >=, TASKS_MOST_LISTED / 2);
		g_assert_cmpuint(list.looked_at, <=, TASKS_MOST_LISTED + 16);
	}
	for (uint64_t i = 0; i < count; i++)
		g_assert_cmpuint(times[i], ==, 1);
	task_list_clear(&list);
}

/* `count` goroutines are at a place throughout, and `left` of those waits are seen to end. */
static void add_tasks(struct profile *shop, enum task_wait wait, const char *stack, double count,
		      struct census_row more)
{
	more.thread = profile_thread(shop, &(struct thread){ 100, 0, TASKS_GOROUTINE, "shop", NULL,
							     0, .priority = 120 });
	more.stack = stack_of(shop, stack);
	more.seen = wait == TASK_SLEEP ? SEEN_TIMER : SEEN_FUTEX;
	more.task = wait;
	more.time_ns = (uint64_t)(count * (double)shop->duration_ns);
	more.longest_ns = more.left ? 200 * MS : shop->duration_ns;
	profile_add_row(shop, &census_rows, NULL, &more);
}

static struct profile *idle_shop(void)
{
	struct profile *shop = shop_create(MODE_LOCKS);
	struct usage_row usage = { thread_of(shop, 100), stack_of(shop, ""), .cpus = 2 };

	shop->cpu_count = 2;
	usage.spent_ns[USE_ASLEEP] = shop->duration_ns;
	profile_add_usage(shop, &usage);
	return shop;
}

#define MOVING ((struct census_row){ .left = 500 })
#define STILL ((struct census_row){ 0 })

/* Destroys the profile. */
static void assert_verdict(struct profile *profile, enum verdict_kind kind, const char *text)
{
	g_autoptr(profile_t) shop = profile;
	g_autoptr(report_t) report = report_create(shop, &(struct view_options){ 0 });

	assert_contains(report->verdict.text, text);
	g_assert_cmpint(report->verdict.kind, ==, kind);
}

static void test_a_condition_is_a_pool_only_if_its_users_leave_the_function(void)
{
	for (int leaves = 0; leaves < 2; leaves++) {
		struct profile *shop = idle_shop();

		add_tasks(shop, TASK_CONDITION, "~park resize run", 30, MOVING);
		add_tasks(shop, TASK_SLEEP, "~nap resize run", 2, MOVING);
		if (leaves)
			add_tasks(shop, TASK_SLEEP, "~nap run", 0.3, MOVING);
		assert_verdict(shop, leaves ? VERDICT_LOCKS : VERDICT_UNSEEN,
			       leaves ? "30.0 goroutines wait for pool in resize" : "cannot tell");
	}
}

static void test_a_channel_is_a_pool_only_if_as_many_work_as_it_has_room_for(void)
{
	for (uint32_t capacity = 4; capacity <= 64; capacity += 60) {
		struct profile *shop = idle_shop();

		add_tasks(shop, TASK_TAKE, "~park run", 30,
			  (struct census_row){ .capacity = capacity, .left = 500 });
		add_tasks(shop, TASK_SLEEP, "~nap run", 4, MOVING);
		assert_verdict(shop, capacity == 4 ? VERDICT_LOCKS : VERDICT_IDLE,
			       capacity == 4 ? "pool in run" : "not the problem");
	}
}

static void test_senders_that_never_move_are_hung_but_in_a_server_with_no_request(void)
{
	for (int serves = 0; serves < 2; serves++) {
		struct profile *shop = idle_shop();

		add_tasks(shop, TASK_PUT, "~park submit run", 20, STILL);
		if (serves)
			add_sighting(shop, 100, SEEN_SERVING, "", NULL, shop->duration_ns, 0);
		assert_verdict(shop, serves ? VERDICT_UNSEEN : VERDICT_BLOCKED,
			       serves ? "cannot tell" : "Hung: 20 goroutines");
	}
}

static void test_a_wait_for_tasks_that_do_not_exist_gets_no_all_clear(void)
{
	struct profile *shop = idle_shop();

	add_tasks(shop, TASK_JOIN, "~park main", 1, STILL);
	assert_verdict(shop, VERDICT_UNSEEN, "cannot tell");
}

static void test_a_few_that_are_blocked_among_many_asleep_are_no_verdict(void)
{
	for (int sleepers = 0; sleepers <= 200; sleepers += 200) {
		struct profile *shop = idle_shop();

		add_tasks(shop, TASK_FUTURE, "~park probe run", 2, MOVING);
		add_tasks(shop, TASK_SLEEP, "~nap run", sleepers, MOVING);
		assert_verdict(shop, sleepers ? VERDICT_IDLE : VERDICT_BLOCKED,
			       sleepers ? "not the problem" : "future in probe");
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(a_lock_is_unreleased_until_one_of_its_waiters_moves);
	ADD_TEST(waiters_that_give_up_are_no_release_if_the_holder_sleeps_on);
	ADD_TEST(only_a_cycle_that_is_sure_and_lasts_is_a_deadlock);
	ADD_TEST(successive_samples_have_each_task_once);
	ADD_TEST(a_condition_is_a_pool_only_if_its_users_leave_the_function);
	ADD_TEST(a_channel_is_a_pool_only_if_as_many_work_as_it_has_room_for);
	ADD_TEST(senders_that_never_move_are_hung_but_in_a_server_with_no_request);
	ADD_TEST(a_wait_for_tasks_that_do_not_exist_gets_no_all_clear);
	ADD_TEST(a_few_that_are_blocked_among_many_asleep_are_no_verdict);
	return g_test_run();
}
