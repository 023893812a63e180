/* What kernel stacks say. The stacks are as Linux 6.x has them. */
#include "runtimes/native/kernel_frames.h"
#include "tests/unit/builder.h"

/* Leaf first, with spaces between. */
static const char *lock_taken_at(const char *stack)
{
	g_auto(GStrv) functions = g_strsplit(stack, " ", -1);
	guint depth = g_strv_length(functions);
	g_autofree struct frame *frames = g_new(struct frame, depth);

	for (guint i = 0; i < depth; i++)
		frames[i] = (struct frame){ .function = functions[i],
					    .kind = FRAME_KERNEL,
					    .plumbing = kernel_frame_is_plumbing(functions[i]) };
	return kernel_frames_lock_name(frames, depth);
}

static void test_a_lock_that_futex_code_takes_is_a_bucket(void)
{
	g_assert_cmpstr(
		lock_taken_at("queued_spin_lock_slowpath _raw_spin_lock futex_wake do_futex"), ==,
		"futex bucket");
	g_assert_cmpstr(lock_taken_at("_raw_spin_lock futex_q_lock futex_wait_setup"), ==,
			"futex bucket");
}

static void test_a_lock_that_the_scheduler_takes_for_futex_code_is_no_bucket(void)
{
	g_assert_null(lock_taken_at("_raw_spin_lock try_to_wake_up wake_up_q futex_wake do_futex"));
	g_assert_cmpstr(lock_taken_at("_raw_spin_lock raw_spin_rq_lock_nested try_to_wake_up "
				      "wake_up_q futex_wake"),
			==, "rq_lock");
	g_assert_cmpstr(lock_taken_at("_raw_spin_lock __schedule schedule futex_wait"), ==,
			"rq_lock");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(a_lock_that_futex_code_takes_is_a_bucket);
	ADD_TEST(a_lock_that_the_scheduler_takes_for_futex_code_is_no_bucket);
	return g_test_run();
}
