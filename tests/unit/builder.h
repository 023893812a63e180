/* Builds profiles by hand, and renders them. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "bpf/abi/bucket.h"
#include "output/format.h"
#include "profile/row_kinds.h"
#include "watch/metrics.h"

#define US 1000ULL
#define MS 1000000ULL
#define SECOND 1000000000ULL

#define ADD_TEST(name) g_test_add_func("/" #name, test_##name)

/* Leaf first, with spaces between. A frame may start with k: (kernel), then ~ (plumbing). */
static inline const struct stack *stack_of(struct profile *profile, const char *text)
{
	g_auto(GStrv) names = g_strsplit(text, " ", -1);
	guint depth = g_strv_length(names);
	g_autofree struct frame *frames = g_new0(struct frame, depth);

	for (guint i = 0; i < depth; i++) {
		bool kernel = g_str_has_prefix(names[i], "k:");
		const char *name = names[i] + (kernel ? 2 : 0);
		bool plumbing = *name == '~', own = !kernel && !plumbing;

		frames[i] = (struct frame){ .function = name + plumbing,
					    .module = kernel ? "kernel"
						      : own  ? "shop"
							     : "libc.so.6",
					    .file = own ? "/src/shop.c" : NULL,
					    .line = own ? 52 : 0,
					    .offset = 0x1000,
					    .kind = kernel ? FRAME_KERNEL : FRAME_NATIVE,
					    .plumbing = plumbing };
	}
	return profile_stack(profile, frames, depth);
}

static inline const struct thread *thread_of(struct profile *profile, uint32_t tid)
{
	return profile_thread(
		profile, &(struct thread){ 100, tid, "worker", "shop", NULL, 0, .priority = 120 });
}

static inline struct profile *shop_create(enum mode mode)
{
	struct profile *profile = profile_create(mode);

	profile->target = "shop (pid 100)";
	profile->duration_ns = 10 * SECOND;
	profile->thread_count = 8;
	return profile;
}

static inline struct lock *lock_of(struct profile *profile, const char *name, const char *type,
				   enum layer layer)
{
	return profile_lock(profile, &(struct lock_info){ .key = name,
							  .name = name,
							  .type = type,
							  .layer = layer,
							  .idle = !strcmp(type, "condvar"),
							  .pid = layer == LAYER_USER ? 100 : 0,
							  .address = 0x4040 });
}

static inline struct lock *mutex_of(struct profile *profile, const char *name)
{
	return lock_of(profile, name, "pthread_mutex", LAYER_USER);
}

/* `count` waits of one length, added to whatever else `row` says. */
static inline void add_waits_like(struct profile *profile, struct lock *lock, struct wait_row row,
				  uint64_t count, uint64_t each_ns)
{
	struct histogram_bin bin = { bucket_of(each_ns), count };

	row.stats.wait_ns += count * each_ns;
	row.stats.max_ns = each_ns;
	row.stats.contended = row.stats.sleeps = count;
	row.stats.histogram = (struct histogram){ 1, &bin };
	profile_add_wait(profile, lock, &row);
}

static inline struct wait_row waiter_of(struct profile *profile, uint32_t tid, const char *stack)
{
	return (struct wait_row){ .thread = thread_of(profile, tid),
				  .stack = stack_of(profile, stack) };
}

static inline void add_waits(struct profile *profile, struct lock *lock, const char *stack,
			     uint64_t count, uint64_t each_ns)
{
	add_waits_like(profile, lock, waiter_of(profile, 101, stack), count, each_ns);
}

static inline void add_holds(struct profile *profile, struct lock *lock, const char *stack,
			     uint64_t blame_ns, uint64_t each_ns)
{
	profile_add_hold(profile, lock,
			 &(struct hold_row){ .thread = thread_of(profile, 102),
					     .stack = stack_of(profile, stack),
					     .blame_ns = blame_ns,
					     .held_ns = 10 * each_ns,
					     .count = 10 });
}

static inline void add_activity(struct profile *profile, struct lock *lock, enum holder_state state,
				const char *stack, const struct lock *blocked_on, uint64_t blame_ns)
{
	profile_add_activity(profile, lock,
			     &(struct activity_row){ thread_of(profile, 102),
						     stack_of(profile, stack), blocked_on, state,
						     .blame_ns = blame_ns });
}

static inline void add_time(struct profile *profile, uint32_t tid, const char *reason,
			    const char *stack, uint64_t time_ns)
{
	profile_add_time(profile, &(struct time_row){ .thread = thread_of(profile, tid),
						      .stack = stack_of(profile, stack),
						      .reason = reason,
						      .state = 'S',
						      .time_ns = time_ns,
						      .runqueue_ns = time_ns / 10,
						      .count = 1 });
}

static inline void add_sighting(struct profile *profile, uint32_t tid, enum seen seen,
				const char *stack, const char *address, uint64_t time_ns,
				uint64_t age_ns)
{
	profile_add_row(profile, &census_rows, NULL,
			&(struct census_row){ thread_of(profile, tid), stack_of(profile, stack),
					      seen, address, time_ns, .longest_ns = age_ns });
}

/* A step of another program, or of the shop with a NULL `process`. It lasts the whole profile. */
struct scripted_step {
	uint32_t step, after;
	enum link link;
	enum seen seen;
	const char *process;
	uint32_t pid;
	const char *stack;
	const char *what;
	uint32_t threads; /* 0 is 1 */
	bool is_timely;
};

static inline void add_step(struct profile *profile, struct scripted_step step)
{
	for (uint32_t i = 0; i < MAX(step.threads, 1); i++) {
		struct thread other = { step.pid,	step.pid + step.step * 100 + i,
					step.process,	step.process,
					NULL,		0,
					.priority = 120 };

		profile_add_row(profile, &step_rows, NULL,
				&(struct step_row){ step.process ? profile_thread(profile, &other)
								 : thread_of(profile, 101 + i),
						    stack_of(profile, step.stack ?: ""), step.step,
						    step.after, step.link, step.is_timely,
						    step.seen, profile_string(profile, step.what),
						    .time_ns = profile->duration_ns,
						    .longest_ns = 20 * SECOND });
	}
}

/* Two threads of the shop are hung on replies, as step 1, from the process "stock". */
static inline void add_hung_replies(struct profile *profile)
{
	const char *address = profile_string(profile, "10.0.0.7:9000"),
		   *stack = "~recv ask_stock handle_request main";

	for (uint32_t tid = 101; tid < 103; tid++) {
		struct usage_row usage = { thread_of(profile, tid), stack_of(profile, ""),
					   .cpus = 2 };

		usage.spent_ns[USE_ASLEEP] = profile->duration_ns;
		profile_add_usage(profile, &usage);
		add_sighting(profile, tid, SEEN_REPLY, stack, address, profile->duration_ns,
			     20 * SECOND);
	}
	add_step(profile, (struct scripted_step){ 1, 0, LINK_START, SEEN_REPLY, .stack = stack,
						  .what = address, .threads = 2 });
}

static inline char *render_view(const struct profile *profile, const char *format,
				struct view_options view, struct output_options options)
{
	view.merges_families = format_by_name(format)->merges_families;

	g_autoptr(report_t) report = report_create(profile, &view);
	g_autofree char *text = NULL;
	size_t size_bytes;
	FILE *out = open_memstream(&text, &size_bytes);

	format_by_name(format)->write(out, report, &options);
	fclose(out);
	return g_strdup(text);
}

static inline char *render(const struct profile *profile, const char *format)
{
	return render_view(profile, format, (struct view_options){ 0 },
			   (struct output_options){ 0 });
}

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		if (!strstr(text, part))                                                           \
			g_error("no \"%s\" in:\n%s", (part), (text));                              \
	} while (0)

#define assert_lacks(text, part)                                                                   \
	do {                                                                                       \
		if (strstr(text, part))                                                            \
			g_error("\"%s\" in:\n%s", (part), (text));                                 \
	} while (0)

/* A cache whose holder syncs a file, a lock behind it, two kernel locks and an idle pool. */
static inline struct profile *busy_shop(void)
{
	struct profile *shop = shop_create(MODE_LOCKS);
	struct lock *cache = mutex_of(shop, "cache.lock"), *orders = mutex_of(shop, "orders_lock");
	struct wait_row getter =
		waiter_of(shop, 101, "~lll_wait ~pthread_mutex_lock cache_get handle_get ~clone3");

	getter.stats.wakeup_ns = 800 * MS;
	add_waits_like(shop, cache, getter, 8000, 2 * MS);
	add_waits(shop, cache, "~lll_wait ~pthread_mutex_lock cache_put place_order", 500, 8 * MS);
	add_holds(shop, cache, "~pthread_mutex_unlock cache_flush flush_timer", 18 * SECOND,
		  3 * MS);
	add_activity(shop, cache, HOLDER_IO, "k:~schedule k:ext4_sync_file ~fsync cache_flush",
		     NULL, 16 * SECOND);
	add_activity(shop, cache, HOLDER_RUNNING, "checksum cache_flush", NULL, 2 * SECOND);
	add_waits(shop, orders, "~pthread_mutex_lock list_orders", 400, 10 * MS);
	add_holds(shop, orders, "~pthread_mutex_unlock place_order", 4 * SECOND, 9 * MS);
	add_activity(shop, orders, HOLDER_LOCK, "~pthread_mutex_lock cache_put place_order", cache,
		     4 * SECOND);
	add_waits(shop, lock_of(shop, "mmap_lock", "rwsem", LAYER_KERNEL_MUTEX),
		  "k:~down_write k:vm_mmap k:~do_syscall_64 ~mmap grow", 9000, 100 * US);
	add_waits(shop, lock_of(shop, "rq_lock", "spinlock", LAYER_SPINLOCK),
		  "k:~spin_lock k:try_to_wake_up", 50000, 2 * US);
	add_waits(shop, lock_of(shop, "pool.ready", "condvar", LAYER_USER),
		  "~pthread_cond_wait pool_next_job", 4, 10 * SECOND);
	return shop;
}

/* Threads 101 and 102 wait for each other. */
static inline void add_cycle(struct profile *shop)
{
	struct stuck_thread threads[] = {
		{ thread_of(shop, 101), stack_of(shop, "~lll_wait ~pthread_mutex_lock debit pay"),
		  mutex_of(shop, "account_a"), 102 },
		{ thread_of(shop, 102),
		  stack_of(shop, "~lll_wait ~pthread_mutex_lock credit refund"),
		  mutex_of(shop, "account_b"), 101 },
	};

	add_waits(shop, mutex_of(shop, "account_a"), "debit", 1, SECOND);
	add_waits(shop, mutex_of(shop, "account_b"), "credit", 1, SECOND);
	profile_add_deadlock(shop, DEADLOCK_CYCLE, threads, 2);
}

static inline void add_to_metrics(struct metrics *metrics, const struct profile *slice)
{
	g_autoptr(report_t) report = report_create(slice, &(struct view_options){ 0 });

	metrics_add(metrics, slice, report);
}
