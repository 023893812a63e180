/* Folded stacks, for flame graphs. Stacks that read the same are summed, then rounded. */
#include "output/folded.h"

#include <inttypes.h>
#include <string.h>

#include "profile/names.h"
#include "output/escape.h"
#include "output/format.h"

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
	const char *category;
};

static void line_destroy(void *data)
{
	struct line *line = data;

	g_free(line->text);
	g_free(line);
}

static void begin_line(struct folder *folder, const char *comm, const char *lock_name)
{
	g_string_truncate(folder->text, 0);
	if (folder->folding->lock)
		return;
	escape_append_folded(folder->text, comm && *comm ? comm : "[unknown]");
	if (lock_name) {
		g_string_append(folder->text, ";lock:");
		escape_append_folded(folder->text, lock_name);
	}
}

static const char *frame_name(struct folder *folder, const struct frame *frame)
{
	char *known = g_hash_table_lookup(folder->frame_names, frame);

	if (known)
		return known;

	g_autofree char *name = folder->folding->diff
					? diff_frame_name(frame)
					: name_of_frame(frame, !folder->folding->whole_names);
	GString *text = g_string_new(";");

	escape_append_folded(text, name);
	if (frame->kernel)
		g_string_append(text, "_[k]");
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

static void end_line(struct folder *folder, uint64_t time_ns)
{
	folder->folding->take(folder->folding->data, folder->text, folder->category, time_ns);
}

static void add_stack(struct folder *folder, const struct thread *thread, const char *lock_name,
		      const struct stack *stack, uint64_t time_ns)
{
	begin_line(folder, thread->comm, lock_name);
	for (uint32_t i = stack->depth; i--;)
		g_string_append(folder->text, frame_name(folder, stack->frames[i]));
	if (!stack->depth)
		g_string_append(folder->text, ";[unknown]");
	end_line(folder, time_ns);
}

/* Waiting that is no holder's, so that holders and waiters have the same total. */
static void add_remainder(struct folder *folder, const char *lock_name, const char *what,
			  uint64_t time_ns)
{
	if (!time_ns)
		return;
	begin_line(folder, "[no holder]", lock_name);
	g_string_append_printf(folder->text, ";%s", what);
	end_line(folder, time_ns);
}

static char *lock_frame_name(const struct folding *folding, const struct lock *lock)
{
	if (folding->diff)
		return g_strdup(diff_lock_name(folding->diff, lock));
	return folding->whole_names ? g_strdup(lock->info.name) : name_of_lock(lock);
}

static void add_lock(struct folder *folder, const struct report_lock *entry)
{
	const struct lock *lock = entry->lock;
	g_autofree char *name = lock_frame_name(folder->folding, lock);

	folder->category = lock->info.idle ? "idle" : layer_names[lock->info.layer];
	if (!folder->folding->holders) {
		for (guint i = 0; i < lock->waits->len; i++) {
			const struct wait_row *row = lock->waits->pdata[i];

			add_stack(folder, row->thread, name, row->stack, row->stats.wait_ns);
		}
		return;
	}
	for (guint i = 0; i < lock->holds->len; i++) {
		const struct hold_row *row = lock->holds->pdata[i];

		add_stack(folder, row->thread, name, row->stack,
			  scale(row->blame_ns, entry->blame_ns, entry->booked_blame_ns));
	}
	add_remainder(folder, name, "[wake-up delay]", entry->wakeup_ns);
	add_remainder(folder, name, "[unattributed]", entry->unattributed_ns);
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
	struct folder folder = { folding, frame_names, text, NULL };
	bool of_locks = report->profile->mode == MODE_LOCKS;

	if (folding->lock) {
		add_lock(&folder, folding->lock);
		return;
	}
	for (guint i = 0; of_locks && i < report->locks->len; i++)
		add_lock(&folder, report->locks->pdata[i]);
	for (guint i = 0; i < report->times->len; i++) {
		const struct time_row *row = &g_array_index(report->times, struct time_row, i);

		folder.category = row->reason;
		add_stack(&folder, row->thread, NULL, row->stack, row->time_ns);
	}
}

void folded_write(FILE *out, const struct report *report, const struct output_options *options)
{
	g_autoptr(GHashTable) by_text = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(line_destroy);
	struct sums sums = { by_text, lines };
	bool of_locks = report->profile->mode == MODE_LOCKS;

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
