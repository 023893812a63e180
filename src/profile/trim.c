/*
 * Trimming copies a profile through a sieve. The heaviest rows pass as they are. The others give up
 * a part of their key, and so merge with one another, or are dropped. If the copy is still too
 * large, it is trimmed again at the next step, which gives up more.
 */
#include "profile/trim.h"

#include "base/arithmetic.h"
#include "profile/copy.h"
#include "profile/index.h"

/* What the light rows give up. Each step includes those before it. */
enum step {
	DROP_THREADS,
	DROP_STACKS,
	DROP_DETAILS,
	DROP_ROWS
};

/* Keeps the rows above a weight, and as many of just that weight as there is room for. */
struct sieve {
	enum step step;
	GArray *weights; /* of uint64_t: those of all rows that compete for room */
	uint64_t least_ns;
	uint32_t room_for_least;
	struct profile *from;
	struct profile *into;
	struct copier *copier;
	const struct lock *lock; /* the last one that had a row copied */
	struct lock *lock_copy;
};

static uint64_t weight_ns(const struct row_kind *kind, const void *row)
{
	uint64_t sum_ns = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(kind->weight_offsets) && kind->weight_offsets[i]; i++)
		sum_ns += G_STRUCT_MEMBER(uint64_t, row, kind->weight_offsets[i]);
	return sum_ns;
}

/* A summary's time is never lost. Before any wait is, all its rows of a kind become one. */
static bool collapses(const struct sieve *sieve, const struct row_kind *kind)
{
	return sieve->step == DROP_ROWS && kind->owner == ROWS_OF_SUMMARY;
}

static void weigh(void *context, const struct row_kind *kind, void *row)
{
	struct sieve *sieve = context;
	uint64_t row_ns = weight_ns(kind, row);

	if (!collapses(sieve, kind))
		g_array_append_val(sieve->weights, row_ns);
}

static int largest_first(const void *left, const void *right)
{
	return descending(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void choose_least(struct sieve *sieve, uint32_t kept)
{
	if (sieve->weights->len < kept) {
		sieve->room_for_least = kept;
		return;
	}
	g_array_sort(sieve->weights, largest_first);
	sieve->least_ns = g_array_index(sieve->weights, uint64_t, kept - 1);
	while (kept && g_array_index(sieve->weights, uint64_t, --kept) == sieve->least_ns)
		sieve->room_for_least++;
}

static bool keeps(struct sieve *sieve, uint64_t row_ns)
{
	if (row_ns != sieve->least_ns || !sieve->room_for_least)
		return row_ns > sieve->least_ns;
	sieve->room_for_least--;
	return true;
}

/* Returns the address of the row's first column of this type. */
static void *first_of(const struct row_kind *kind, void *row, enum column_kind type)
{
	const struct column *column = kind->columns;

	while (column->kind != type)
		column++;
	return column_in(column, row);
}

/* Gives the row to its thread's whole process and, from the second step on, takes its stack. */
static void coarsen(struct sieve *sieve, const struct row_kind *kind, void *row)
{
	const struct thread **thread = first_of(kind, row, COLUMN_THREAD);
	const struct stack **stack = first_of(kind, row, COLUMN_STACK);
	struct thread any = **thread;

	any.tid = 0;
	any.comm = any.process;
	*thread = profile_thread(sieve->from, &any);
	if (sieve->step >= DROP_STACKS && (*stack)->depth) {
		*stack = profile_stack(sieve->from, NULL, 0);
		sieve->into->lost.stacks++;
	}
}

static void collapse(struct sieve *sieve, const struct row_kind *kind, void *row)
{
	static const struct thread anyone = { .comm = "[unknown]", .process = "[unknown]" };
	const struct thread **thread = first_of(kind, row, COLUMN_THREAD);
	const struct stack **stack = first_of(kind, row, COLUMN_STACK);

	row_erase_key(kind, row);
	*thread = profile_thread(sieve->from, &anyone);
	*stack = profile_stack(sieve->from, NULL, 0);
}

static void sift(void *context, const struct row_kind *kind, void *row)
{
	struct sieve *sieve = context;
	struct lock *lock = row_lock(kind, row);
	union any_row copy = row_borrow(kind, row, lock);

	if (collapses(sieve, kind)) {
		collapse(sieve, kind, &copy);
	} else if (!keeps(sieve, weight_ns(kind, row))) {
		if (sieve->step >= (kind->is_detail ? DROP_DETAILS : DROP_ROWS)) {
			if (kind->count_lost)
				kind->count_lost(row, &sieve->into->lost);
			return;
		}
		coarsen(sieve, kind, &copy);
	}
	/*
	 * A lock is copied only if one of its rows is, and only once, as it may have many mappings.
	 */
	if (lock != sieve->lock)
		sieve->lock_copy = copier_lock(sieve->copier, lock);
	sieve->lock = lock;
	copier_add_row(sieve->copier, kind, sieve->lock_copy, &copy);
}

/* Takes the profile, and returns a copy in which only `kept` rows are as they were. */
static struct profile *shrink(struct profile *profile, uint32_t kept, enum step step)
{
	g_autoptr(GArray) weights = g_array_new(false, false, sizeof(uint64_t));
	struct sieve sieve = { .step = step, .weights = weights, .from = profile };

	profile_visit_rows(profile, weigh, &sieve);
	choose_least(&sieve, kept);
	sieve.into = profile_create(profile->mode);
	sieve.copier = copier_create(sieve.into);
	copier_add_header(sieve.copier, profile);
	copier_add_long_waits(sieve.copier, profile);
	profile_visit_rows(profile, sift, &sieve);
	copier_destroy(sieve.copier);
	profile_destroy(profile);
	return sieve.into;
}

size_t profile_count_rows(const struct profile *profile)
{
	return g_hash_table_size(profile->index->rows);
}

/* How many rows the summary will have once it has collapsed. */
static uint32_t count_summary_kinds(const struct profile *profile)
{
	uint32_t count = 0;

	for (const struct row_kind *const *kind = row_kinds; *kind; kind++)
		count += (*kind)->owner == ROWS_OF_SUMMARY && (*row_list(*kind, profile))->len;
	return count;
}

struct profile *profile_trim(struct profile *profile, uint32_t max_rows)
{
	uint32_t goal = max_rows - max_rows / 4;

	if (profile_count_rows(profile) <= max_rows)
		return profile;
	for (enum step step = 0; profile_count_rows(profile) > goal; step++) {
		uint32_t kept =
			step == DROP_ROWS ? goal - count_summary_kinds(profile) : max_rows / 4;

		profile = shrink(profile, kept, step);
	}
	profile_warn(profile,
		     "there were over %u rows, so the smallest were merged across threads, or "
		     "lost; raise --max-entries to keep them",
		     max_rows);
	return profile;
}
