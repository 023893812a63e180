/* The sampler's part of the core, on a made-up thread whose true waiting is known. */
#include "tests/unit/core.h"

#include "bpf/core/sampled.h"

#define LOCK 1
#define THREAD 1
#define MS 1000000ULL
#define VISITS 200000

/* Its waits and the pauses between them are each from half to one and a half of these. */
struct scene {
	double wait_ns;
	double pause_ns;
	uint64_t still_gap_ns; /* between visits, unless it was last seen waiting */
};

static void begin_sleep(struct sampled_sleep *sleep, uint64_t time_ns)
{
	sampled_begin(sleep, &(struct resource){ .lock = lock_id(LOCK), .is_unqueued = true },
		      time_ns);
}

/* Returns the booked time over the true time. */
static double sample(struct scene scene)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	struct work *work = core_start();
	struct sampled_sleep sleep = { .visited_ns = START_NS, .waiter.thread = THREAD };
	double from_ns = START_NS, to_ns = START_NS, true_ns = 0, seen_ns = 0, booked_ns = 0;
	uint64_t now_ns = START_NS;

	for (int i = 0; i < VISITS; i++) {
		now_ns += (sleep.wait.booked_ns ? TICK_PERIOD_NS : scene.still_gap_ns) *
			  g_rand_double_range(rand, 0.9, 1.1);
		while (to_ns <= now_ns) {
			true_ns += to_ns - from_ns;
			from_ns = to_ns + scene.pause_ns * g_rand_double_range(rand, 0.5, 1.5);
			to_ns = from_ns + scene.wait_ns * g_rand_double_range(rand, 0.5, 1.5);
		}
		if (from_ns != seen_ns)
			sampled_end(work, &sleep, OUTCOME_SLEPT, now_ns);
		if (from_ns != seen_ns && from_ns <= now_ns) {
			begin_sleep(&sleep, now_ns);
			seen_ns = from_ns;
		} else {
			sampled_continue(&sleep, now_ns);
		}
		if (i % 1000 == 999)
			booked_ns += core_drain().wait_ns[LOCK][THREAD];
	}
	return booked_ns / true_ns;
}

static void test_waits_of_any_length_add_up_to_their_true_time(void)
{
	const double lengths_ns[] = { 0.1 * MS, 1 * MS, 4 * MS, 6 * MS, 25 * MS, 400 * MS };

	for (size_t i = 0; i < G_N_ELEMENTS(lengths_ns); i++)
		g_assert_cmpfloat_with_epsilon(
			sample((struct scene){ lengths_ns[i], 2 * lengths_ns[i], TICK_PERIOD_NS }),
			1, 0.02);
}

static void test_so_do_those_of_a_thread_that_is_visited_rarely_until_it_waits(void)
{
	const double lengths_ns[] = { 10 * MS, 1000 * MS };

	for (size_t i = 0; i < G_N_ELEMENTS(lengths_ns); i++)
		g_assert_cmpfloat_with_epsilon(
			sample((struct scene){ lengths_ns[i], 1000 * MS, 200 * MS }), 1, 0.1);
}

static void test_a_rare_visit_does_not_lengthen_a_wait(void)
{
	struct work *work = core_start();
	struct sampled_sleep sleep = { .visited_ns = START_NS, .waiter.thread = THREAD };
	uint64_t now_ns = START_NS + 2000 * MS;
	struct books books;

	begin_sleep(&sleep, now_ns);
	for (int i = 0; i < 10; i++)
		sampled_continue(&sleep, now_ns += 4 * MS);
	sampled_end(work, &sleep, OUTCOME_SLEPT, now_ns + 4 * MS);
	books = core_drain();
	g_assert_cmpuint(books.longest_ns, >=, 40 * MS);
	g_assert_cmpuint(books.longest_ns, <=, 50 * MS);
	g_assert_cmpuint(books.wait_ns[LOCK][THREAD], ==, 2000 * MS);
}

static void test_a_wait_that_the_hooks_hand_over_is_booked_once_with_its_blame(void)
{
	struct work *work = core_start();
	struct sampled_sleep sleep = { .waiter.thread = THREAD };
	struct books books;

	open_wait(&sleep.wait, LOCK, 0, START_NS);
	cut_wait(work, &sleep.wait, THREAD, START_NS + 5 * MS);
	sampled_take_over(&sleep, START_NS + 10 * MS);
	sleep.wait.basis = BASIS_ADOPTED;
	sampled_continue(&sleep, START_NS + 14 * MS);
	sampled_end(work, &sleep, OUTCOME_SLEPT, START_NS + 18 * MS);
	books = core_drain();
	g_assert_cmpuint(books.wait_ns[LOCK][THREAD], ==, 16 * MS);
	g_assert_cmpuint(books.waits, ==, 1);
	g_assert_cmpuint(books.blame_ns[LOCK][0], ==, 16 * MS);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(waits_of_any_length_add_up_to_their_true_time);
	ADD_TEST(so_do_those_of_a_thread_that_is_visited_rarely_until_it_waits);
	ADD_TEST(a_rare_visit_does_not_lengthen_a_wait);
	ADD_TEST(a_wait_that_the_hooks_hand_over_is_booked_once_with_its_blame);
	return g_test_run();
}
