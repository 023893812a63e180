/* The evaluator against the processor, on lookups as this compiler makes them. */
#include <unistd.h>

#include "symbols/evaluate.h"
#include "tests/unit/builder.h"

#define BUILT_IN 3

static const char *const built_in[BUILT_IN] = { "first", "second", "third" };
const char *added[] = { "fourth", NULL, "sixth" };
int added_count = G_N_ELEMENTS(added);

static __attribute__((noinline, no_sanitize("address", "undefined"))) const char *
name_of(uint32_t class, uint16_t number)
{
	if (number < BUILT_IN)
		return built_in[number];
	number -= BUILT_IN;
	return class && number < added_count && added[number] ? added[number] : "other";
}

static __attribute__((noinline)) void count_one_more(void)
{
	added_count++;
}

static void test_a_lookup_gives_what_a_call_does(void)
{
	const char *(*volatile called)(uint32_t, uint16_t) = name_of;

	for (uint32_t i = 0; i < 20; i++) {
		struct evaluation call = { getpid(), (uintptr_t)name_of, { i % 2, i / 2 } };
		uint64_t result = 0;

		g_assert_true(evaluate_call(&call, &result));
		g_assert_cmpuint(result, ==, (uintptr_t)called(i % 2, i / 2));
	}
}

static void test_a_function_that_writes_is_refused(void)
{
	struct evaluation call = { .tid = getpid(), .function = (uintptr_t)count_one_more };
	uint64_t result;

	g_assert_false(evaluate_call(&call, &result));
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(a_lookup_gives_what_a_call_does);
	ADD_TEST(a_function_that_writes_is_refused);
	return g_test_run();
}
