/* The search for cycles, against a plain enumeration of all the ways to be stuck. */
#include "resolve/order/order_graph.h"

#define LOCKS 5
#define RECORDS 6
#define ROUNDS 4000
#define LOCK_BYTES 40

static void count_cycle(void *count, const struct order_step *steps, size_t length)
{
	for (size_t i = 0; i < length; i++)
		g_assert_cmpuint(steps[i].taken.id, ==, steps[(i + 1) % length].held.id);
	*(size_t *)count += length;
}

static struct ordered_lock lock_at(uint64_t number, bool is_read)
{
	return (struct ordered_lock){ .id = number + 1,
				      .address = LOCK_BYTES * number,
				      .is_read = is_read };
}

static struct order_record any_record(GRand *random)
{
	int taken = g_rand_int_range(random, 0, LOCKS);
	struct order_record record = { .taken = lock_at(taken, !g_rand_int_range(random, 0, 3)) };

	for (int lock = 0; lock < LOCKS; lock++)
		if (lock != taken && !g_rand_int_range(random, 0, 3))
			record.held[record.held_count++] =
				lock_at(lock, !g_rand_int_range(random, 0, 3));
	return record;
}

static bool keeps_out(const struct order_record *holder, struct ordered_lock wanted)
{
	for (size_t i = 0; i < holder->held_count; i++)
		if (holder->held[i].id == wanted.id && !(holder->held[i].is_read && wanted.is_read))
			return true;
	return false;
}

/* Whether the chosen threads can all hold their locks at once, and each be kept out by another. */
static bool are_stuck(const struct order_record *records, unsigned chosen)
{
	for (int a = 0; a < RECORDS; a++) {
		bool is_kept_out = false;

		for (int b = 0; chosen >> a & 1 && b < RECORDS; b++) {
			if (a == b || !(chosen >> b & 1))
				continue;
			for (size_t i = 0; i < records[a].held_count; i++)
				if (keeps_out(&records[b], records[a].held[i]))
					return false;
			is_kept_out |= keeps_out(&records[b], records[a].taken);
		}
		if (chosen >> a & 1 && !is_kept_out)
			return false;
	}
	return true;
}

static void test_a_cycle_is_found_just_where_threads_can_be_stuck(void)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(16);
	int stuck_rounds = 0;

	for (int round = 0; round < ROUNDS; round++) {
		struct order_graph *graph = order_graph_create();
		struct order_record records[RECORDS];
		bool can_be_stuck = false;
		size_t found = 0;

		for (int i = 0; i < RECORDS; i++) {
			records[i] = any_record(random);
			order_graph_add(graph, &records[i], count_cycle, &found);
		}
		for (unsigned chosen = 1; chosen < 1U << RECORDS; chosen++)
			can_be_stuck |= are_stuck(records, chosen);
		g_assert_cmpint(found > 0, ==, can_be_stuck);
		stuck_rounds += can_be_stuck;
		order_graph_destroy(graph);
	}
	g_assert_true(stuck_rounds > ROUNDS / 10 && stuck_rounds < ROUNDS - ROUNDS / 10);
}

static size_t length_of_ring(uint64_t locks, uint64_t freed_address, uint64_t freed_bytes)
{
	struct order_graph *graph = order_graph_create();
	size_t found = 0;

	for (uint64_t i = 0; i < locks; i++) {
		struct order_record record = { .held_count = 1,
					       .taken = lock_at((i + 1) % locks, false),
					       .held = { lock_at(i, false) } };

		if (i == locks - 1)
			order_graph_renew(graph,
					  &(struct renewal_record){ .address = freed_address,
								    .size_bytes = freed_bytes });
		order_graph_add(graph, &record, count_cycle, &found);
	}
	g_assert_false(order_graph_is_cut(graph));
	order_graph_destroy(graph);
	return found;
}

static void test_a_long_ring_is_found_unless_one_of_its_locks_was_freed(void)
{
	g_assert_cmpuint(length_of_ring(1000, LOCK_BYTES + 1, LOCK_BYTES - 1), ==, 1000);
	g_assert_cmpuint(length_of_ring(1000, LOCK_BYTES + 1, LOCK_BYTES), ==, 0);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/a_cycle_is_found_just_where_threads_can_be_stuck",
			test_a_cycle_is_found_just_where_threads_can_be_stuck);
	g_test_add_func("/a_long_ring_is_found_unless_one_of_its_locks_was_freed",
			test_a_long_ring_is_found_unless_one_of_its_locks_was_freed);
	return g_test_run();
}
