/*
 * Whom and what the first screen names: other processes, pools of threads, a program's functions.
 */
#include "runtimes/runtimes.h"
#include "tests/unit/builder.h"

static const struct thread *named_thread(struct profile *profile, uint32_t pid, uint32_t tid,
					 const char *name)
{
	return profile_thread(profile, &(struct thread){ pid, tid, name, pid == 100 ? "shop" : name,
							 .priority = 120 });
}

static char *render_holder(enum layer layer, uint32_t pid, const char *name)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);
	struct lock *lock = lock_of(shop, "mmap_lock", "rwsem", layer);
	struct wait_row waiter = waiter_of(shop, 101, "k:~down_write k:do_mprotect ~mprotect grow");
	struct wait_holder holder = { named_thread(shop, pid, 300, name),
				      stack_of(shop, "k:~up_read k:show_smaps"), SECOND };

	add_waits_like(shop, lock, waiter, 5, SECOND);
	profile_add_hold(shop, lock,
			 &(struct hold_row){ holder.thread, holder.stack, .blame_ns = 4 * SECOND });
	profile_add_hold(shop, lock,
			 &(struct hold_row){ holder.thread,
					     stack_of(shop, "k:~rwsem_wake k:show_smaps"),
					     .blame_ns = SECOND });
	profile_add_long_wait(shop,
			      &(struct long_wait){ waiter.thread, waiter.stack, lock,
						   .wait_ns = SECOND, .holders = { holder } });
	return render_view(shop, "text", (struct view_options){ .worst = 1 },
			   (struct output_options){ .wants_locks = true });
}

static void test_holder_in_another_process_is_named(void)
{
	g_autofree char *other = render_holder(LAYER_KERNEL_MUTEX, 300, "monitor");
	g_autofree char *namesake = render_holder(LAYER_KERNEL_MUTEX, 300, "shop");
	g_autofree char *shared = render_holder(LAYER_USER, 300, "monitor");
	g_autofree char *own = render_holder(LAYER_KERNEL_MUTEX, 100, "helper");
	g_autofree char *hostile = render_holder(LAYER_KERNEL_MUTEX, 300, "\033[2J%s");

	assert_contains(other, "100%  show_smaps [pid 300, monitor]\n");
	assert_contains(other, "by show_smaps [tid 300, monitor]\n");
	assert_contains(namesake, "[pid 300, shop]\n");
	assert_contains(shared, "[pid 300, monitor]\n");
	assert_contains(own, "100%  show_smaps\n");
	assert_contains(own, "[tid 300]\n");
	assert_lacks(hostile, "\033");
}

static void add_sleeper(struct profile *profile, uint32_t tid, const char *name, const char *reason,
			const char *stack, uint64_t time_ns)
{
	profile_add_time(profile, &(struct time_row){ named_thread(profile, 100, tid, name),
						      stack_of(profile, stack), reason, 'S',
						      .time_ns = time_ns, .count = 1 });
}

static char *render_first_rows(const struct profile *profile, uint32_t count)
{
	return render_view(profile, "text", (struct view_options){ .top = count },
			   (struct output_options){ .hide_noise = true });
}

static void test_off_cpu_time_that_is_idle_comes_last(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_OFFCPU);

	for (uint32_t tid = 1000; tid < 2000; tid++)
		add_sleeper(shop, tid, "sweeper", "idle", "~sem_wait sweep", 10 * SECOND);
	add_sleeper(shop, 101, "writer", "io", "~fsync flush", 2 * SECOND);
	add_sleeper(shop, 102, "reader", "lock", "~pthread_mutex_lock get", SECOND);
	add_sleeper(shop, 103, "timer", "preempted", "tick", US);

	g_autofree char *two = render_first_rows(shop, 2), *all = render_first_rows(shop, 10);

	assert_contains(two, "fsync < flush");
	assert_contains(two, "pthread_mutex_lock < get");
	assert_lacks(two, "sweep");
	assert_contains(all, "sem_wait < sweep");
	assert_lacks(all, "tick");
	g_assert_true(strstr(all, "  lock  ") < strstr(all, "  idle  "));
}

static void test_pool_of_threads_is_one_row(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_OFFCPU);

	for (uint32_t i = 1; i <= 16; i++) {
		g_autofree char *name = g_strdup_printf("http-%u", i);

		add_sleeper(shop, 100 + i, name, "io", "~fsync flush", SECOND);
	}
	add_sleeper(shop, 201, "p-1-thread-1", "io", "~fsync flush", SECOND);
	add_sleeper(shop, 202, "p-2-thread-1", "io", "~fsync flush", SECOND);

	g_autofree char *text = render(shop, "text");

	assert_contains(text, "16.0 s   89%         16  io         http-* (16 threads)\n");
	assert_contains(text, " p-1-thread-1\n");
	assert_contains(text, " p-2-thread-1\n");
}

static void test_off_cpu_time_is_judged_as_in_a_report_of_locks(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_OFFCPU);

	add_sleeper(shop, 101, "listener", "network", "k:~schedule ~accept listen", 10 * SECOND);
	add_sighting(shop, 101, SEEN_ACCEPT, "~accept listen", NULL, 10 * SECOND, SECOND);
	add_sleeper(shop, 102, "client", "network", "k:~schedule ~recv charge", 5 * SECOND);
	add_sighting(shop, 102, SEEN_REPLY, "~recv charge", "db:5432", 5 * SECOND, MS);
	for (uint32_t tid = 103; tid <= 104; tid++) {
		add_sleeper(shop, tid, "poller", "sleep", "k:~schedule ~usleep enter", SECOND);
		add_sighting(shop, tid, SEEN_POLLING_LOCK, "~usleep enter", NULL, SECOND, MS);
	}

	g_autofree char *two = render_first_rows(shop, 2), *all = render(shop, "text");
	g_autofree char *json = render(shop, "json");

	assert_contains(two, "network    client [blocked]\n");
	assert_contains(two, "lock       poller (2 threads)\n");
	assert_contains(all, "network    listener [idle]\n");
	assert_contains(all, "10.0 s (59%) of that is idle");
	assert_contains(json, "\"judgement\": \"blocked\"");
}

/* The functions are of `library`, between libc's poll and two of the program's. */
static char *render_call_into(const char *library, const char *functions)
{
	g_autoptr(profile_t) shop = shop_create(MODE_OFFCPU);
	g_auto(GStrv) names = g_strsplit(functions, " ", -1);
	struct frame frames[16] = { { "poll", "libc.so.6", .plumbing = true } };
	size_t depth = 1;

	for (char **name = names; *name; name++)
		frames[depth++] = (struct frame){ .function = *name, .module = library };
	frames[depth++] = (struct frame){ "charge", "shop", "shop.c", .line = 7 };
	frames[depth++] = (struct frame){ "serve", "shop", "shop.c", .line = 9 };
	profile_add_time(shop, &(struct time_row){ thread_of(shop, 101),
						   profile_stack(shop, frames, depth), "network",
						   'S', .time_ns = SECOND });
	return render(shop, "text");
}

static void test_summary_reaches_the_programs_own_function(void)
{
	g_autofree char *client = render_call_into(
		"libpq.so.5.15", "pqSocketCheck pqWaitTimed PQgetResult PQexecFinish PQexec");
	g_autofree char *other = render_call_into("libstore.so", "wait sync append write put");

	assert_contains(client, " PQexec < charge (shop.c:7) < serve\n");
	assert_contains(other, " poll < wait < sync < charge\n");
}

static void assert_first_caller(const char *inner, const char *starter, const char *expected)
{
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct frame));
	const struct frame stack[] = { { .function = "syscall", .module = "libc.so.6" },
				       { .function = inner, .module = "shop" },
				       { .function = starter, .module = "shop" },
				       { .function = "start_thread", .module = "libc.so.6" } };
	guint first = 0;

	runtimes_read_stack(NULL, g_array_append_vals(frames, stack, G_N_ELEMENTS(stack)));
	while (first + 1 < frames->len && g_array_index(frames, struct frame, first).plumbing)
		first++;
	g_assert_cmpstr(g_array_index(frames, struct frame, first).function, ==, expected);
}

#define RUST_LOCK "std::sys::sync::mutex::futex::Mutex::lock_contended"
#define RUST_STARTER "std::sys::backtrace::__rust_begin_short_backtrace"

static void test_function_that_is_inlined_into_its_threads_start_is_the_programs(void)
{
	assert_first_caller(RUST_LOCK, RUST_STARTER, "shop::_::{{closure}}");
	assert_first_caller(RUST_LOCK, RUST_STARTER "::<shop::main::{closure#1}, ()>",
			    "shop::main::{closure#1}");
	assert_first_caller("shop::search", RUST_STARTER, "shop::search");
	assert_first_caller("std::mutex::lock()",
			    "std::thread::_State_impl<std::thread::_Invoker<std::tuple<"
			    "main::{lambda(int, int)#2}, int, int> > >::_M_run()",
			    "main::{lambda(int, int)#2}");
}

static void add_namesake(struct profile *profile, const char *key, struct frame frame,
			 uint64_t wait_ns)
{
	g_autofree char *name = g_strconcat("mutex in ", frame.function, NULL);
	struct lock *lock = profile_lock(
		profile, &(struct lock_info){ key, name, "pthread_mutex", .pid = 100 });

	add_waits_like(profile, lock,
		       (struct wait_row){ .thread = thread_of(profile, 101),
					  .stack = profile_stack(profile, &frame, 1) },
		       1, wait_ns);
}

static void test_locks_of_one_function_differ_by_line_or_address(void)
{
	g_autoptr(profile_t) shop = shop_create(MODE_LOCKS);

	add_namesake(shop, "a", (struct frame){ "serve(int)", "shop", "/src/shop.c", .line = 41 },
		     4 * SECOND);
	add_namesake(shop, "b", (struct frame){ "serve(int)", "shop", "/src/shop.c", .line = 48 },
		     3 * SECOND);
	add_namesake(shop, "c", (struct frame){ "run", "shop", .offset = 0x10 }, 2 * SECOND);
	add_namesake(shop, "d", (struct frame){ "run", "shop", .offset = 0x80 }, SECOND);

	g_autofree char *text = render(shop, "text");

	assert_contains(text, "#1 mutex in serve at shop.c:41 (");
	assert_contains(text, "#2 mutex in serve at shop.c:48 (");
	assert_contains(text, "mutex in run at shop+0x10\n");
	assert_contains(text, "mutex in run at shop+0x80\n");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(holder_in_another_process_is_named);
	ADD_TEST(off_cpu_time_that_is_idle_comes_last);
	ADD_TEST(pool_of_threads_is_one_row);
	ADD_TEST(off_cpu_time_is_judged_as_in_a_report_of_locks);
	ADD_TEST(summary_reaches_the_programs_own_function);
	ADD_TEST(function_that_is_inlined_into_its_threads_start_is_the_programs);
	ADD_TEST(locks_of_one_function_differ_by_line_or_address);
	return g_test_run();
}
