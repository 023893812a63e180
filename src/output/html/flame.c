/*
 * Feeds a report's folded stacks into a tree, lays that out, and adds a legend for the colours that
 * are in use.
 */
#include "output/html/flame.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/quantity.h"
#include "base/each.h"
#include "output/escape.h"

#define LONGEST_NAME_BYTES 2000

struct gathering {
	struct flame_tree *tree;
	const char *category;
	const struct diff *diff;
	enum side side;
};

static void gather(void *data, GString *text, const char *category, uint64_t time_ns)
{
	const struct gathering *gathering = data;
	double amount =
		gathering->diff ? diff_rate(gathering->diff, gathering->side, time_ns) : time_ns;

	if (gathering->category && strcmp(gathering->category, category))
		return;
	flame_tree_add(gathering->tree, text->str, palette_kind_of_category(category),
		       gathering->side == BEFORE ? (struct flame_amount){ .before = amount }
						 : (struct flame_amount){ .value = amount });
}

struct flame_tree *flame_fold(const struct report *report, struct folding folding,
			      const char *category)
{
	struct gathering gathering = { flame_tree_create(false), category, NULL, AFTER };

	folding.marks_plumbing = true;
	folding.take = gather;
	folding.data = &gathering;
	folded_walk(report, &folding);
	return gathering.tree;
}

struct flame_tree *flame_fold_diff(const struct diff *diff, struct folding folding)
{
	struct gathering gathering = { .tree = flame_tree_create(true), .diff = diff };

	folding.diff = diff;
	folding.take = gather;
	folding.data = &gathering;
	for (gathering.side = 0; gathering.side < SIDE_COUNT; gathering.side++)
		folded_walk(diff->reports[gathering.side], &folding);
	return gathering.tree;
}

static void add_key(struct flame *flame, const char *label, uint32_t color, double amount)
{
	struct flame_key key = { label, color, "" };

	if (amount > 0 && amount < flame->tree->total.value)
		g_strlcpy(key.share, quantity_share(amount, flame->tree->total.value).text,
			  sizeof(key.share));
	g_array_append_val(flame->legend, key);
}

static void explain_kinds(struct flame *flame)
{
	const struct flame_frame *pale = NULL;
	bool drawn[FLAME_KIND_COUNT] = { false };

	for (guint i = 1; i < flame->frames->len; i++) {
		const struct flame_frame *frame =
			&g_array_index(flame->frames, struct flame_frame, i);

		drawn[frame->kind] = true;
		if (flame_is_pale(frame) && (!pale || frame->amount.value > pale->amount.value))
			pale = frame;
	}
	for (enum flame_kind kind = FLAME_MIXED + 1; kind < FLAME_KIND_COUNT; kind++)
		if (drawn[kind] || flame->tree->by_kind[kind] > 0)
			add_key(flame, palette_label(kind), palette_color(kind),
				flame->tree->by_kind[kind]);
	if (drawn[FLAME_MIXED])
		add_key(flame, palette_label(FLAME_MIXED), palette_color(FLAME_MIXED), 0);
	if (pale)
		add_key(flame, "paler: system code", pale->color, 0);
}

static void explain_changes(struct flame *flame)
{
	static const char *const labels[] = { "gone", "halved", "the same", "doubled", "new" };

	for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
		add_key(flame, labels[i], palette_change(i / 2.0 - 1), 0);
}

struct flame *flame_create(struct flame_tree *tree, uint32_t most, uint64_t unit_ns,
			   const char *suffix)
{
	struct flame *flame = g_new(struct flame, 1);

	*flame = (struct flame){ .legend = g_array_new(false, false, sizeof(struct flame_key)),
				 .is_comparison = tree->is_comparison,
				 .unit_ns = unit_ns,
				 .suffix = suffix,
				 .tree = tree };
	flame->frames = flame_tree_lay_out(tree, most, &flame->omitted);
	if (tree->is_comparison)
		explain_changes(flame);
	else
		explain_kinds(flame);
	return flame;
}

void flame_destroy(struct flame *flame)
{
	g_array_unref(flame->frames);
	g_array_unref(flame->legend);
	flame_tree_destroy(flame->tree);
	g_free(flame);
}

char *flame_frame_name(const struct flame_frame *frame)
{
	size_t length = palette_bare_length(frame->name);
	g_autofree char *name = g_strndup(frame->name, MIN(length, LONGEST_NAME_BYTES));
	g_autofree char *safe = escape_text(name);

	return g_strconcat(safe, length > LONGEST_NAME_BYTES ? "\u2026" : "", NULL);
}

/* Each name is written once; a frame has its index. */
static void append_frames(GString *out, const struct flame *flame)
{
	g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
	g_autoptr(GString) names = g_string_new(NULL);

	g_string_append(out, "\"frames\":[");
	for (guint i = 0; i < flame->frames->len; i++) {
		const struct flame_frame *frame =
			&g_array_index(flame->frames, struct flame_frame, i);
		guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, frame->name));

		if (!number) {
			g_autofree char *name = flame_frame_name(frame);

			number = g_hash_table_size(numbers) + 1;
			g_hash_table_insert(numbers, (void *)frame->name, GUINT_TO_POINTER(number));
			g_string_append(names, names->len ? "," : "");
			escape_append_script(names, name);
		}
		g_string_append_printf(out, "%s[%u,%u,%.15g,%.15g,\"#%06x\",%u,%u]", i ? "," : "",
				       frame->depth, number - 1, frame->amount.value,
				       frame->amount.before, frame->color, frame->kind,
				       frame->code);
	}
	g_string_append_printf(out, "],\"names\":[%s]", names->str);
}

static void append_kinds(GString *out, const struct flame *flame)
{
	uint32_t used = 1; /* a bit for each kind */

	FOR_EACH (const struct flame_frame, frame, flame->frames)
		used |= 1U << frame->kind | 1U << frame->code;
	for (enum flame_kind kind = 0; kind < FLAME_KIND_COUNT; kind++)
		if (used & 1U << kind)
			g_string_append_printf(out, "%s\"%u\":\"%s\"", kind ? "," : "", kind,
					       palette_label(kind));
}

void flame_append_json(GString *out, const struct flame *flame)
{
	g_string_append_printf(out, "{\"comparison\":%s,\"omitted\":%u,\"unit_ns\":%" PRIu64,
			       flame->is_comparison ? "true" : "false", flame->omitted,
			       flame->unit_ns);
	g_string_append(out, ",\"suffix\":");
	escape_append_script(out, flame->suffix);
	g_string_append(out, ",\"legend\":[");
	for (guint i = 0; i < flame->legend->len; i++) {
		const struct flame_key *key = &g_array_index(flame->legend, struct flame_key, i);

		g_string_append_printf(out, "%s[\"%s\",\"#%06x\",", i ? "," : "", key->label,
				       key->color);
		escape_append_script(out, key->share);
		g_string_append_c(out, ']');
	}
	g_string_append(out, "],");
	append_frames(out, flame);
	g_string_append(out, ",\"kinds\":{");
	append_kinds(out, flame);
	g_string_append(out, "}}");
}
