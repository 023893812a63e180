/* Folded stacks, for flame graphs. Stacks that read the same are summed, then rounded. */
#include "output/export/folded.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/group/keys.h"
#include "output/escape.h"
#include "output/format.h"
#include "output/samples.h"
#include "profile/names.h"

struct line {
	char *text;
	uint64_t time_ns;
};

struct sums {
	GHashTable *by_text;
	GPtrArray *lines;
};

struct folder {
	const struct folding *folding;
	GHashTable *frame_names; /* a frame is in many stacks, and is shortened once */
	GString *text;
	const struct lock *lock; /* the latest, and its name */
	char *lock_name;
};

static void line_destroy(void *data)
{
	struct line *line = data;

	g_free(line->text);
	g_free(line);
}

static void append_comm(struct folder *folder, const struct thread *thread)
{
	escape_append_folded(folder->text,
			     thread->comm && *thread->comm ? thread->comm : "[unknown]");
}

static const char *frame_name(struct folder *folder, const struct frame *frame)
{
	char *known = g_hash_table_lookup(folder->frame_names, frame);

	if (known)
		return known;

	g_autofree char *name = folder->folding->diff
					? keys_stable_frame_name(frame)
					: name_of_frame(frame, !folder->folding->whole_names);
	GString *text = g_string_new(";");

	escape_append_folded(text, name);
	if (frame->kind == FRAME_KERNEL)
		g_string_append(text, "_[k]");
	else if (frame->plumbing && folder->folding->marks_plumbing)
		g_string_append(text, "_[lib]");
	known = g_string_free(text, false);
	g_hash_table_insert(folder->frame_names, (void *)frame, known);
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
	struct sums *sums = data;

	join_trailing_number(text);

	struct line *line = g_hash_table_lookup(sums->by_text, text->str);

	if (!line) {
		line = g_new0(struct line, 1);
		line->text = g_strdup(text->str);
		g_hash_table_insert(sums->by_text, line->text, line);
		g_ptr_array_add(sums->lines, line);
	}
	line->time_ns += time_ns;
}

static char *lock_frame_name(const struct folding *folding, const struct lock *lock)
{
	if (folding->diff)
		return g_strdup(diff_lock_name(folding->diff, lock));
	return folding->whole_names ? g_strdup(lock->info.name) : name_of_lock(lock);
}

static void append_lock(struct folder *folder, const struct lock *lock)
{
	if (lock != folder->lock) {
		g_free(folder->lock_name);
		folder->lock_name = lock_frame_name(folder->folding, lock);
		folder->lock = lock;
	}
	g_string_append(folder->text, ";lock:");
	escape_append_folded(folder->text, folder->lock_name);
}

/* As offwaketime draws it: the waker stands on its head, on the stack that it woke. */
static void append_waker(struct folder *folder, const struct time_row *row)
{
	g_string_append(folder->text, ";--");
	for (uint32_t i = 0; i < row->waker_stack->depth; i++)
		g_string_append(folder->text, frame_name(folder, row->waker_stack->frames[i]));
	g_string_append_c(folder->text, ';');
	append_comm(folder, row->waker);
}

static void add_sample(struct folder *folder, const struct sample *sample)
{
	const struct folding *folding = folder->folding;

	g_string_truncate(folder->text, 0);
	/* Two builds may differ in their files' names, and so in their threads'. */
	if (!folding->lock && !folding->diff)
		append_comm(folder, sample->thread);
	if (!folding->lock && sample->entry)
		append_lock(folder, sample->entry->lock);
	for (uint32_t i = sample->stack->depth; i--;)
		g_string_append(folder->text, frame_name(folder, sample->stack->frames[i]));
	if (sample->time && sample->time->waker)
		append_waker(folder, sample->time);
	if (folding->diff && folder->text->len)
		g_string_erase(folder->text, 0, 1);
	folding->take(folding->data, folder->text, sample_category(sample), sample->time_ns);
}

static int compare_lines(const void *left, const void *right)
{
	const struct line *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(a->time_ns, b->time_ns);

	return order ? order : strcmp(a->text, b->text);
}

void folded_walk(const struct report *report, const struct folding *folding)
{
	g_autoptr(GHashTable) frame_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GArray) samples = folding->lock ? samples_of_lock(folding->lock, folding->holders)
						  : samples_of(report, folding->holders);
	struct folder folder = { .folding = folding, .frame_names = frame_names, .text = text };

	for (guint i = 0; i < samples->len; i++)
		add_sample(&folder, sample_at(samples, i));
	g_free(folder.lock_name);
}

void folded_write(FILE *out, const struct report *report, const struct output_options *options)
{
	g_autoptr(GHashTable) by_text = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(line_destroy);
	struct sums sums = { by_text, lines };
	bool of_locks = mode_shows_locks(report->profile->mode);

	folded_walk(report, &(struct folding){ .holders = options->holders,
					       .whole_names = options->verbose,
					       .take = add_to_sums,
					       .data = &sums });
	g_ptr_array_sort(lines, compare_lines);
	if (!of_locks && report->view.top && lines->len > report->view.top)
		g_ptr_array_set_size(lines, report->view.top);
	for (guint i = 0; i < lines->len; i++) {
		const struct line *line = lines->pdata[i];
		uint64_t time_us = (line->time_ns + 500) / 1000;

		if (time_us)
			fprintf(out, "%s %" PRIu64 "\n", line->text, time_us);
	}
}
