/* Both lists of a moment are short, so each addition searches, sorts and cuts them at once. */
#include "analysis/moment.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/each.h"
#include "profile/traits.h"

/* The limit for each lock keeps one with many waiters from crowding out the others. */
#define MOST_WAITS 12
#define MOST_WAITS_OF_LOCK 4

struct moment_wait *moment_wait_create(const struct long_wait *wait, uint64_t epoch_ns,
				       uint64_t chart_ns)
{
	struct moment_wait *kept = g_rc_box_new(struct moment_wait);
	enum layer layer = wait->lock->info.layer;

	*kept = (struct moment_wait){ .lock_key = g_strdup(wait->lock->info.key),
				      .tid = wait->thread->tid,
				      .is_of_task = lock_task_noun(wait->lock),
				      .begin_ns = wait->begin_ns,
				      .chart_ns = chart_ns,
				      .unix_ns = epoch_ns ? epoch_ns + wait->begin_ns : 0,
				      .wait_ns = wait->wait_ns,
				      .place = place_name_of(callers_of_lock(wait->stack, layer)),
				      .holder_count = long_wait_count_holders(wait) };
	for (int i = 0; i < kept->holder_count; i++) {
		const struct wait_holder *holder = &wait->holders[i];

		kept->holders[i] = (struct moment_wait_holder){
			holder->thread->tid, holder->held_ns,
			place_name_of(callers_of_lock(holder->stack, layer))
		};
	}
	return kept;
}

static void wait_clear(void *data)
{
	struct moment_wait *wait = data;

	g_free(wait->lock_key);
	place_name_clear(&wait->place);
	for (int i = 0; i < wait->holder_count; i++)
		place_name_clear(&wait->holders[i].place);
}

void moment_wait_unref(void *wait)
{
	g_rc_box_release_full(wait, wait_clear);
}

static int longest_first(const void *left, const void *right)
{
	const struct moment_wait *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->wait_ns, b->wait_ns);

	return order ? order : ascending(a->chart_ns, b->chart_ns);
}

void moment_waits_sort(GPtrArray *waits)
{
	g_ptr_array_sort(waits, longest_first);
}

static void blame_clear(void *data)
{
	struct moment_blame *blame = data;

	g_free(blame->lock_key);
	place_name_clear(&blame->place);
}

struct moment *moment_create(uint64_t unix_ns)
{
	struct moment *moment = g_new(struct moment, 1);

	*moment = (struct moment){ unix_ns, g_array_new(false, false, sizeof(struct moment_blame)),
				   g_ptr_array_new_with_free_func(moment_wait_unref) };
	g_array_set_clear_func(moment->blames, blame_clear);
	return moment;
}

void moment_destroy(struct moment *moment)
{
	g_array_unref(moment->blames);
	g_ptr_array_unref(moment->waits);
	g_free(moment);
}

/* A waiter that is woken and fails to get the lock is recorded again, longer, in a later slice. */
static bool is_same_wait(const struct moment_wait *a, const struct moment_wait *b)
{
	const struct moment_wait *longer = a->wait_ns > b->wait_ns ? a : b;
	const struct moment_wait *shorter = longer == a ? b : a;

	return a == b ||
	       (!a->is_of_task && a->tid == b->tid && !strcmp(a->lock_key, b->lock_key) &&
		shorter->chart_ns + shorter->wait_ns / 2 - longer->chart_ns < longer->wait_ns);
}

void moment_add_wait(struct moment *moment, struct moment_wait *wait)
{
	GPtrArray *waits = moment->waits;
	guint of_lock = 0;
	bool has_it = false;

	g_ptr_array_add(waits, g_rc_box_acquire(wait));
	moment_waits_sort(waits);
	for (guint i = 0; i < waits->len; i++) {
		const struct moment_wait *other = waits->pdata[i];
		bool is_same = is_same_wait(other, wait);

		of_lock += !strcmp(other->lock_key, wait->lock_key);
		if ((is_same && has_it) || of_lock > MOST_WAITS_OF_LOCK || i == MOST_WAITS) {
			g_ptr_array_remove_index(waits, i);
			return;
		}
		has_it |= is_same;
	}
}

static int largest_first(const void *left, const void *right)
{
	return descending(((const struct moment_blame *)left)->blame_ns,
			  ((const struct moment_blame *)right)->blame_ns);
}

static struct moment_blame *find_blame(struct moment *moment, const struct moment_blame *like)
{
	FOR_EACH (struct moment_blame, blame, moment->blames)
		if (blame->is_wakeup == like->is_wakeup &&
		    !strcmp(blame->lock_key, like->lock_key) &&
		    !g_strcmp0(blame->place.where, like->place.where) &&
		    !g_strcmp0(blame->place.source, like->place.source))
			return blame;

	struct moment_blame copy = {
		.lock_key = g_strdup(like->lock_key),
		.is_wakeup = like->is_wakeup,
		.place = { g_strdup(like->place.where), g_strdup(like->place.source) },
	};

	g_array_append_val(moment->blames, copy);
	return &g_array_index(moment->blames, struct moment_blame, moment->blames->len - 1);
}

void moment_add_blame(struct moment *moment, const struct moment_blame *blame)
{
	if (!blame->blame_ns)
		return;
	find_blame(moment, blame)->blame_ns += blame->blame_ns;
	g_array_sort(moment->blames, largest_first);
	g_array_set_size(moment->blames, MIN(moment->blames->len, MOMENT_BLAMES));
}

void moment_join(struct moment *moment, struct moment *later)
{
	FOR_EACH (const struct moment_blame, blame, later->blames)
		moment_add_blame(moment, blame);
	FOR_EACH_POINTER (struct moment_wait, wait, later->waits)
		moment_add_wait(moment, wait);
	moment_destroy(later);
}

uint64_t moment_explained_ns(const struct moment *moment, const char *lock_key)
{
	uint64_t sum_ns = 0;

	FOR_EACH (const struct moment_blame, blame, moment->blames)
		if (!strcmp(blame->lock_key, lock_key))
			sum_ns += blame->blame_ns;
	return sum_ns;
}
