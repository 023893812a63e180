/*
 * The gain is the least of three ceilings on the throughput of a lock's users: their number, their
 * CPUs, and their next busiest lock. If the users are short of work, the gain is in latency
 * instead. users.c measures what the model needs.
 */
#include "analysis/explain/gain.h"

#include <stdio.h>

#include "analysis/explain/task_users.h"
#include "analysis/explain/users.h"
#include "base/each.h"
#include "profile/names.h"
#include "profile/traits.h"

/*
 * The thresholds of the gain. Each is a judgement, and none was fitted to measurements by itself.
 * Their evidence is joint: docs/gain.md compares the gains that they predict with measured ones,
 * and `make validate` repeats that. A name that ends in _PARTS stands for one part in so many.
 */

/* Only so many locks, and so many families, get an estimate, as each takes a pass over threads. */
#define MOST_ESTIMATES 10
/*
 * Demand is the limit if threads wait for work for more than SPARE_SHARE of their time, unless the
 * lock has waiters for SATURATED of the time. A lower share would deny a gain to clients that think
 * between requests; a higher one would promise a gain to a paced load. Both are among the validated
 * loads.
 */
#define SPARE_SHARE 0.33
#define SATURATED 0.85
/*
 * With less work than this between sleeps, most of the work is the contention's own, and there is
 * no estimate. Lowering it gives more estimates, and worse ones.
 */
#define LEAST_WORK_S 50e-6
/*
 * This is the assumed cost to a holder of waking a waiter, tracing included. It would go away with
 * the wait, so it is taken off the CPU time, but never more than WAKE_MOST_SHARE of that.
 */
#define WAKE_S 5e-6
#define WAKE_MOST_SHARE 0.5
/* A factor below this is printed as 1.0, so the text must not call it a gain. */
#define NO_GAIN 1.05
/*
 * Even on idle CPUs a woken thread queues for a moment, often for longer than it then runs. Nearly
 * idle threads were once called short of CPU for that. So queueing counts only above this share of
 * the time outside the wait.
 */
#define QUEUED_SHARE 0.1
/*
 * There is no estimate if locks that the model does not fit have more than this part of the wait.
 */
#define MISFIT_PARTS 10
/* The main holder is named unless it causes more than this share, and so is nearly the only one. */
#define SOLE_HOLDER_SHARE 0.95
/* Where demand is the limit, it is named only if the wait is over this part of the active time. */
#define NOTABLE_LATENCY_PARTS 10
/*
 * Threads that do next to no work, and wait for an outsider, would seem to gain without bound. So
 * there is no estimate beyond this factor for each of them, with that outsider.
 */
#define MOST_FOR_EACH_THREAD 2
/* This many halvings find the CPUs' ceiling to far more digits than are shown. */
#define BISECTIONS 30

const char *const gain_limit_names[LIMIT_COUNT] = { "threads", "cpu", "lock", "demand" };

struct ceiling {
	double factor;
	enum gain_limit limit;
};

/* Counts the threads that are at work and not in this wait. A regular pause counts as work. */
static double count_working(const struct users *users)
{
	return MAX(MAX(users->alive - users->pool - users->waiting, users->holding),
		   users->running + users->runqueue + users->io);
}

/*
 * Whether the CPUs could carry `factor` times the work. The scheduler shares them among runnable
 * threads, so other traced threads keep only their fair share.
 */
static bool has_cpus_for(const struct users *users, double factor)
{
	double working = count_working(users);
	double used = factor * MAX(users->running - WAKE_S * users->sleeps,
				   WAKE_MOST_SHARE * users->running);
	double blocked = factor * (working - users->running - users->runqueue);
	double runnable = MAX(working + users->waiting - blocked, used);
	double rivals = users->others_running + users->others_runqueue;

	return used + MIN(users->others_running, users->cpus * rivals / (rivals + runnable)) <=
	       users->cpus;
}

static double cpu_ceiling(const struct users *users, double most)
{
	double least = 1;

	if (has_cpus_for(users, most))
		return most;
	for (int i = 0; i < BISECTIONS; i++) {
		double middle = (least + most) / 2;

		*(has_cpus_for(users, middle) ? &least : &most) = middle;
	}
	return least;
}

/* Untraced processes may take what seems to be left of the CPUs. Only the run queue shows that. */
static bool queue_for_cpus(const struct users *users, double factor)
{
	return users->runqueue > QUEUED_SHARE * (users->alive - users->waiting) &&
	       (users->runqueue > count_working(users) / 2 ||
		(factor < NO_GAIN && users->runqueue > users->running));
}

/* Finds the gain if `share` of the wait were gone, and threads began their next job at once. */
static struct ceiling find_ceiling(const struct users *users, double share)
{
	double all = count_working(users) + users->waiting;
	struct ceiling ceiling = { all / (all - share * users->waiting), LIMIT_THREADS };
	double of_cpus = cpu_ceiling(users, ceiling.factor);

	if (of_cpus < ceiling.factor || queue_for_cpus(users, of_cpus))
		ceiling = (struct ceiling){ of_cpus, LIMIT_CPU };
	if (users->next_lock_busy * ceiling.factor > 1)
		ceiling = (struct ceiling){ MAX(1, 1 / users->next_lock_busy), LIMIT_LOCK };
	return ceiling;
}

static bool is_short_of_work(const struct users *users)
{
	return users->for_work > SPARE_SHARE * users->alive && users->saturation < SATURATED;
}

static struct quantity show_factor(double factor)
{
	struct quantity quantity;

	snprintf(quantity.text, sizeof(quantity.text), "~%.*fx", factor < 9.95, factor);
	return quantity;
}

struct quantity gain_show(const struct gain *gain)
{
	return gain->factor > 0 ? show_factor(gain->factor) : (struct quantity){ "-" };
}

static char *describe_limit(const struct users *users, enum gain_limit limit)
{
	if (limit == LIMIT_DEMAND)
		return g_strdup("demand is the limit");
	if (limit == LIMIT_THREADS)
		return g_strdup("the number of threads is the limit");
	if (limit == LIMIT_LOCK) {
		g_autofree char *name = name_of_lock(users->next_lock);

		return g_strconcat(name, " is the limit", NULL);
	}
	if (users->has_quota)
		return g_strdup_printf("the cgroup's quota of %g CPU%s is the limit", users->cpus,
				       users->cpus == 1 ? "" : "s");
	return users->cpus == 1 ? g_strdup("the one CPU is the limit")
				: g_strdup_printf("the %g CPUs are the limit", users->cpus);
}

static void append_main_holder(GString *text, const struct users *users, const struct gain *gain)
{
	g_autofree char *name = users->main_holder ? name_of_frame(users->main_holder, true) : NULL;
	double share = users->main_holder_share;

	if (!name || share > SOLE_HOLDER_SHARE)
		return;
	g_string_append_printf(text, " Of the holders, %s causes %.0f%%", name, 100 * share);
	if (gain->limit != LIMIT_DEMAND)
		g_string_append_printf(text, ", which alone is worth %s",
				       show_factor(find_ceiling(users, share).factor).text);
	g_string_append_c(text, '.');
}

static char *describe(const struct users *users, const struct gain *gain, struct ceiling ceiling)
{
	GString *text = g_string_new("Without this wait, ");

	if (gain->limit == LIMIT_DEMAND)
		g_string_append_printf(
			text, "latency would fall by about %s, at the same throughput: %s.",
			quantity_share(MIN(gain->wait_ns, gain->active_ns / 100 * 99),
				       gain->active_ns)
				.text,
			gain->limit_text);
	else if (gain->factor < NO_GAIN)
		g_string_append_printf(text, "about the same throughput: %s.", gain->limit_text);
	else
		g_string_append_printf(text, "at most %s the throughput: then %s.",
				       show_factor(gain->factor).text, gain->limit_text);
	if (gain->limit == LIMIT_DEMAND && ceiling.factor >= GAIN_OF_NOTE)
		g_string_append_printf(
			text, " If clients ask again as soon as they are answered, at most %s.",
			show_factor(ceiling.factor).text);
	if (gain->limit == LIMIT_DEMAND ? gain->wait_ns > gain->active_ns / NOTABLE_LATENCY_PARTS
					: gain->factor >= GAIN_OF_NOTE)
		append_main_holder(text, users, gain);
	return g_string_free(text, false);
}

/* Tasks have a model of their own, and a hang has no throughput to multiply. */
static bool is_outside_model(const struct report_lock *entry)
{
	return lock_task_noun(entry->lock) || entry->deadlock || entry->stuck_ns;
}

static bool spins_unseen(const struct report_lock *entry)
{
	return lock_traits(&entry->lock->info)->spins_first;
}

/* Whether the locks that pass the test have enough of the wait to spoil an estimate. */
static bool has_many(const struct report *report, const struct lock_set *set,
		     bool (*is_such)(const struct report_lock *entry))
{
	uint64_t such_ns = 0, all_ns = 0;

	for (guint i = 0; i < set->locks->len; i++) {
		const struct report_lock *entry = report_find(report, set->locks->pdata[i]);

		all_ns += entry->stats.wait_ns;
		such_ns += is_such(entry) ? entry->stats.wait_ns : 0;
	}
	return such_ns > all_ns / MISFIT_PARTS;
}

static bool fits_model(const struct report *report, const struct lock_set *set,
		       const struct users *users)
{
	return !report->profile->omits_waits && users->cpus > 0 && users->running > 0 &&
	       count_working(users) - users->runqueue > LEAST_WORK_S * users->sleeps &&
	       !has_many(report, set, is_outside_model);
}

static struct gain estimate_for_tasks(const struct report *report, const struct lock_set *set)
{
	struct task_users users = task_users_find(report, set->locks);
	double of_tasks = (users.waiting + users.working) / MAX(users.working, 1);
	double span_ns = (double)report->profile->duration_ns;
	struct gain gain = {
		.wait_ns = (uint64_t)(users.waiting * span_ns),
		.active_ns =
			(uint64_t)((users.waiting + MAX(users.working, users.running)) * span_ns)
	};

	/* Their spinning and their scheduler pass for work, so a limit of the CPUs is not known. */
	if (users.waiting < 1 || !users.working || of_tasks * users.running > users.cpus ||
	    users.lack_gain)
		return gain;
	gain.factor = of_tasks;
	gain.limit = LIMIT_THREADS;
	gain.limit_text = g_strdup_printf("the number of %ss is the limit", users.noun);
	gain.text = g_strdup_printf("Without this wait, at most %s the throughput: then %s.",
				    show_factor(gain.factor).text, gain.limit_text);
	return gain;
}

static bool has_tasks(const struct report_lock *entry)
{
	return lock_task_noun(entry->lock);
}

static bool has_threads(const struct report_lock *entry)
{
	return !has_tasks(entry);
}

static struct gain estimate(const struct report *report, const struct lock_set *set)
{
	if (has_many(report, set, has_tasks) && !has_many(report, set, has_threads))
		return estimate_for_tasks(report, set);

	struct users users = users_find(report, set);
	double active = MAX(users.alive - users.for_work, users.waiting + users.running);
	struct gain gain = { .wait_ns = (uint64_t)(users.waiting * (double)users.span_ns),
			     .active_ns = (uint64_t)(active * (double)users.span_ns) };

	if (!users.count || !fits_model(report, set, &users))
		return gain;

	struct ceiling ceiling = find_ceiling(&users, 1);
	bool is_demand = is_short_of_work(&users) &&
			 (ceiling.limit != LIMIT_CPU || ceiling.factor >= NO_GAIN);

	/*
	 * Unseen spinning passes for work, so it is not known how much CPU time a fix would free.
	 */
	if (!is_demand && ceiling.limit == LIMIT_CPU && has_many(report, set, spins_unseen))
		return gain;
	if (!is_demand && ceiling.factor > MOST_FOR_EACH_THREAD * (users.count + 1))
		return gain;
	gain.factor = is_demand ? 1 : ceiling.factor;
	gain.limit = is_demand ? LIMIT_DEMAND : ceiling.limit;
	gain.limit_text = describe_limit(&users, gain.limit);
	gain.text = describe(&users, &gain, ceiling);
	return gain;
}

static double share_of(uint64_t part_ns, uint64_t whole_ns)
{
	return whole_ns ? (double)part_ns / (double)whole_ns : 1;
}

static void estimate_lock(struct report *report, struct report_lock *entry, const GPtrArray *top)
{
	g_autoptr(GPtrArray) one = g_ptr_array_new();
	const struct family *family = entry->is_family ? entry->family : NULL;

	g_ptr_array_add(one, (void *)entry->lock);
	entry->gain = estimate(
		report,
		&(struct lock_set){ one, family ? share_of(family->hottest_ns, family->wait_ns) : 1,
				    top });
}

static int most_waited_first(const void *left, const void *right)
{
	const struct report_lock *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->stats.wait_ns, b->stats.wait_ns);

	return order ? order : g_strcmp0(a->lock->info.key, b->lock->info.key);
}

struct gain gains_find(struct report *report, const GPtrArray *entries)
{
	g_autoptr(GPtrArray) top = g_ptr_array_new();
	g_autoptr(GPtrArray) all = g_ptr_array_new();
	uint64_t wait_ns = 0, hottest_ns = 0;

	/* A program cannot do without its I/O, so a wait for that has no gain. */
	FOR_EACH_POINTER (struct report_lock, entry, entries) {
		if (!entry->stats.wait_ns || entry->lock->info.idle ||
		    lock_traits(&entry->lock->info)->is_io)
			continue;
		g_ptr_array_add(top, entry);
		g_ptr_array_add(all, (void *)entry->lock);
		wait_ns += entry->stats.wait_ns;
		hottest_ns = MAX(hottest_ns, entry->is_family ? entry->family->hottest_ns
							      : entry->stats.wait_ns);
	}
	g_ptr_array_sort(top, most_waited_first);
	g_ptr_array_set_size(top, (int)MIN(top->len, MOST_ESTIMATES));
	for (guint i = 0; i < top->len; i++)
		estimate_lock(report, top->pdata[i], top);
	for (guint i = 0; i < MIN(report->families->len, MOST_ESTIMATES); i++) {
		struct family *family = report->families->pdata[i];
		const struct report_lock *member = report_find(report, family->members->pdata[0]);

		if (member && !member->lock->info.idle && !lock_traits(&member->lock->info)->is_io)
			family->gain = estimate(
				report,
				&(struct lock_set){ family->members,
						    share_of(family->hottest_ns, family->wait_ns),
						    top });
	}
	return estimate(report, &(struct lock_set){ all, share_of(hottest_ns, wait_ns), top });
}
