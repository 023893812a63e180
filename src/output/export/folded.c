/* Folded stacks, for flame graphs. Stacks that read the same are summed, then rounded. */
#include "output/export/folded.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/group/keys.h"
#include "base/each.h"
#include "output/escape.h"
#include "output/format.h"
#include "output/row_sums.h"
#include "output/samples.h"
#include "profile/names.h"

struct walk {
	const struct folding *folding;
	GHashTable *frame_names; /* a frame is in many stacks, and is shortened once */
	GString *text;
	const struct lock *lock; /* the latest, and its name */
	char *lock_name;
};

static void append_comm(struct walk *walk, const struct thread *thread)
{
	escape_append_folded(walk->text,
			     thread->comm && *thread->comm ? thread->comm : "[unknown]");
}

static const char *frame_name(struct walk *walk, const struct frame *frame)
{
	char *known = g_hash_table_lookup(walk->frame_names, frame);

	if (known)
		return known;

	g_autofree char *name = walk->folding->diff
					? keys_stable_frame_name(frame)
					: name_of_frame(frame, !walk->folding->whole_names);
	GString *text = g_string_new(";");

	escape_append_folded(text, name);
	if (frame->kind == FRAME_KERNEL)
		g_string_append(text, "_[k]");
	else if (frame->plumbing && walk->folding->marks_plumbing)
		g_string_append(text, "_[lib]");
	known = g_string_free(text, false);
	g_hash_table_insert(walk->frame_names, (void *)frame, known);
	return known;
}

/* Readers take a line that ends in two numbers for a differential profile's. */
static void join_trailing_number(GString *text)
{
	char *space = strrchr(text->str, ' ');

	if (space && !space[1 + strspn(space + 1, "0123456789.")])
		*space = '_';
}

static void add_to_sums(void *data, GString *text, G_GNUC_UNUSED const char *category,
			uint64_t time_ns)
{
	join_trailing_number(text);
	row_sums_add(data, text->str, NULL, time_ns, 0);
}

static char *lock_frame_name(const struct folding *folding, const struct lock *lock)
{
	if (folding->diff)
		return g_strdup(diff_lock_name(folding->diff, lock));
	return folding->whole_names ? g_strdup(lock->info.name) : name_of_lock(lock);
}

static void append_lock(struct walk *walk, const struct lock *lock)
{
	if (lock != walk->lock) {
		g_free(walk->lock_name);
		walk->lock_name = lock_frame_name(walk->folding, lock);
		walk->lock = lock;
	}
	g_string_append(walk->text, ";lock:");
	escape_append_folded(walk->text, walk->lock_name);
}

/* As in offwaketime, the waker's stack follows the one that it woke, in reverse order. */
static void append_waker(struct walk *walk, const struct time_row *row)
{
	g_string_append(walk->text, ";--");
	for (uint32_t i = 0; i < row->waker_stack->depth; i++)
		g_string_append(walk->text, frame_name(walk, row->waker_stack->frames[i]));
	g_string_append_c(walk->text, ';');
	append_comm(walk, row->waker);
}

static void add_sample(struct walk *walk, const struct sample *sample)
{
	const struct folding *folding = walk->folding;

	g_string_truncate(walk->text, 0);
	/* Two builds may differ in their files' names, and so in their threads'. */
	if (!folding->lock && !folding->diff)
		append_comm(walk, sample->thread);
	if (!folding->lock && sample->entry)
		append_lock(walk, sample->entry->lock);
	for (uint32_t i = sample->stack->depth; i--;)
		g_string_append(walk->text, frame_name(walk, sample->stack->frames[i]));
	if (sample->time && sample->time->waker)
		append_waker(walk, sample->time);
	if (folding->diff && walk->text->len)
		g_string_erase(walk->text, 0, 1);
	folding->take(folding->data, walk->text, sample_category(sample), sample->time_ns);
}

static int compare_lines(const void *left, const void *right)
{
	const struct row_sum *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->time_ns, b->time_ns);

	return order ? order : strcmp(a->key, b->key);
}

void folded_walk(const struct report *report, const struct folding *folding)
{
	g_autoptr(GHashTable) frame_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GArray) samples = folding->lock ? samples_of_lock(folding->lock, folding->holders)
						  : samples_of(report, folding->holders);
	struct walk walk = { .folding = folding, .frame_names = frame_names, .text = text };

	FOR_EACH (const struct sample, sample, samples)
		add_sample(&walk, sample);
	g_free(walk.lock_name);
}

void folded_write(FILE *out, const struct report *report, const struct output_options *options)
{
	g_auto(row_sums_t) sums = row_sums_start();
	GPtrArray *lines = sums.rows;

	folded_walk(report, &(struct folding){ .holders = options->holders,
					       .whole_names = options->verbose,
					       .take = add_to_sums,
					       .data = &sums });
	g_ptr_array_sort(lines, compare_lines);
	if (!mode_shows_locks(report->profile->mode))
		g_ptr_array_set_size(lines, (int)view_count_listed(&report->view, lines->len));
	FOR_EACH_POINTER (const struct row_sum, line, lines) {
		uint64_t time_us = (line->time_ns + 500) / 1000;

		if (time_us)
			fprintf(out, "%s %" PRIu64 "\n", line->key, time_us);
	}
}
