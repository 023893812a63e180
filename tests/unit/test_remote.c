/* The cache of a process's memory, on a made-up process that counts how often it is read. */
#include <glib.h>

#include "target/peek.h"
#include "target/remote.h"

#define ADD_TEST(name) g_test_add_func("/" #name, test_##name)
#define START 0x10000000
#define FAR_APART 0x100000

static uint8_t generation;
static int fetches;

static uint8_t byte_at(uint64_t address)
{
	return address * 7 + (address >> 12) + generation;
}

bool peek_parts(uint32_t tid, const uint64_t *addresses, uint32_t count, void *buffer,
		size_t part_bytes)
{
	for (size_t i = 0; i < count * part_bytes; i++)
		((uint8_t *)buffer)[i] = byte_at(addresses[i / part_bytes] + i % part_bytes);
	g_assert_cmpuint(tid, ==, 1);
	fetches++;
	return true;
}

/* Reads ten scattered places anew, and returns how many fetches that took. */
static int walk(struct remote *remote, uint64_t start)
{
	remote_renew(remote, 1);
	generation++;
	fetches = 0;
	for (uint64_t at = start; at < start + 10 * FAR_APART; at += FAR_APART)
		g_assert_cmpuint(remote_number(remote, at, 1), ==, byte_at(at));
	return fetches;
}

static void test_a_walk_that_is_made_again_takes_one_fetch(void)
{
	g_autoptr(remote_t) remote = remote_create(1);

	g_assert_cmpint(walk(remote, START), ==, 10);
	g_assert_cmpint(walk(remote, 2 * START), ==, 10);
	g_assert_cmpint(walk(remote, START), ==, 1);
	g_assert_cmpint(walk(remote, 2 * START), ==, 1);
}

static void test_no_reading_has_bytes_of_an_earlier_one(void)
{
	g_autoptr(remote_t) remote = remote_create(1);
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);

	for (int reading = 0; reading < 60; reading++) {
		int span = 1 << g_rand_int_range(rand, 12, 25);

		remote_renew(remote, 1);
		generation++;
		for (int reads = g_rand_int_range(rand, 1, 600); reads; reads--) {
			uint64_t at = START + g_rand_int_range(rand, 0, span);
			uint8_t bytes[300];

			g_assert_true(remote_read(remote, at, bytes, sizeof(bytes)));
			for (size_t i = 0; i < sizeof(bytes); i++)
				g_assert_cmpuint(bytes[i], ==, byte_at(at + i));
		}
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(a_walk_that_is_made_again_takes_one_fetch);
	ADD_TEST(no_reading_has_bytes_of_an_earlier_one);
	return g_test_run();
}
