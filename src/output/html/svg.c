/*
 * The file holds the graph twice: as plain shapes, for viewers that run no script (an <img>, an
 * editor), and as data, from which the script makes one that fits the window and zooms.
 */
#include "output/html/svg.h"

#include <math.h>
#include <string.h>

#include "analysis/quantity.h"
#include "base/each.h"
#include "output/escape.h"
#include "output/format.h"
#include "output/losses.h"
#include "output/samples.h"
#include "web/assets.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 16
#define HEADER_HEIGHT 92
#define ROW_HEIGHT 19
#define NARROWEST 1.0
#define LETTER_WIDTH 7.2
#define LABEL_PADDING 4
#define SWATCH 11

static void append_amount(GString *out, const struct flame *flame, double amount)
{
	double time_ns = amount * flame->unit_ns;

	if (time_ns >= 0x1p63)
		g_string_append_printf(out, "%.3g s", time_ns / 1e9);
	else if (flame->unit_ns)
		g_string_append(out, quantity_time(time_ns).text);
	else if (amount < 0x1p53 && amount == floor(amount))
		g_string_append(out, quantity_count(amount).text);
	else
		g_string_append_printf(out, "%.10g", amount);
	g_string_append(out, flame->suffix);
}

static GString *describe(const struct flame *flame, struct flame_amount amount)
{
	GString *text = g_string_new(NULL);

	if (flame->is_comparison) {
		append_amount(text, flame, amount.before);
		g_string_append(text, " \u2192 ");
	}
	append_amount(text, flame, amount.value);
	return text;
}

static double pixels(const struct flame *flame, double amount)
{
	double total = flame_width(flame->tree->total);

	return total > 0 ? amount / total * (WIDTH - 2 * MARGIN) : 0;
}

static void append_label(GString *out, const char *name, double x, guint y, double width)
{
	glong room = (width - 2 * LABEL_PADDING) / LETTER_WIDTH;
	glong length = g_utf8_strlen(name, -1);
	bool fits = length <= room;

	if (!fits && room < 3)
		return;

	/* A qualified name gives up its scopes, and any other its end. */
	bool keeps_end = !fits && strstr(name, "::");
	glong first = keeps_end ? length - (room - 1) : 0;
	g_autofree char *part = g_utf8_substring(name, first, fits ? length : first + room - 1);

	g_string_append_printf(out, "<text x=\"%.1f\" y=\"%u\">%s", x + LABEL_PADDING,
			       y + ROW_HEIGHT - 6, keeps_end ? "\u2026" : "");
	escape_append_markup(out, part);
	g_string_append_printf(out, "%s</text>", fits || keeps_end ? "" : "\u2026");
}

static void append_frame(GString *out, const struct flame *flame, const struct flame_frame *frame,
			 guint y)
{
	double x = MARGIN + pixels(flame, frame->offset);
	double width = pixels(flame, flame_width(frame->amount));
	g_autofree char *name = flame_frame_name(frame);
	g_autoptr(GString) amount = describe(flame, frame->amount);

	if (!flame->is_comparison)
		g_string_append_printf(amount, ", %.2f%%",
				       100 * frame->amount.value / flame->tree->total.value);
	g_string_append(out, "<g><title>");
	escape_append_markup(out, name);
	g_string_append(out, " (");
	escape_append_markup(out, amount->str);
	g_string_append_printf(out,
			       ")</title><rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" "
			       "rx=\"2\" fill=\"#%06x\"/>",
			       x, y, width - (width > 3), ROW_HEIGHT - 1, frame->color);
	append_label(out, name, x, y, width);
	g_string_append(out, "</g>\n");
}

static bool is_visible(const struct flame *flame, const struct flame_frame *frame)
{
	return pixels(flame, flame_width(frame->amount)) >= NARROWEST;
}

static guint count_rows(const struct flame *flame)
{
	guint rows = 1;

	FOR_EACH (const struct flame_frame, frame, flame->frames)
		if (is_visible(flame, frame))
			rows = MAX(rows, frame->depth + 1);
	return rows;
}

static void append_header(GString *out, const struct flame *flame, const char *title,
			  const char *subtitle)
{
	double x = MARGIN;

	g_string_append_printf(out,
			       "<g class=\"ink\" font-family=\"sans-serif\" font-size=\"12\">\n"
			       "<text x=\"%d\" y=\"30\" font-size=\"18\" font-weight=\"bold\">",
			       MARGIN);
	escape_append_markup(out, title);
	g_string_append_printf(out, "</text>\n<text x=\"%d\" y=\"51\" font-size=\"13\">", MARGIN);
	escape_append_markup(out, subtitle);
	g_string_append(out, "</text>\n");
	FOR_EACH (const struct flame_key, key, flame->legend) {
		g_autofree char *text = g_strchomp(g_strjoin(" ", key->label, key->share, NULL));

		g_string_append_printf(
			out,
			"<rect x=\"%.0f\" y=\"66\" width=\"%d\" height=\"%d\" rx=\"2\" "
			"fill=\"#%06x\"/><text x=\"%.0f\" y=\"76\">",
			x, SWATCH, SWATCH, key->color, x + SWATCH + LABEL_PADDING);
		escape_append_markup(out, text);
		g_string_append(out, "</text>\n");
		x += strlen(text) * LETTER_WIDTH + 3 * SWATCH;
	}
	g_string_append(out, "</g>\n");
}

static void append_still(GString *out, const struct flame *flame, guint rows)
{
	g_string_append(out, "<g font-family=\"monospace\" font-size=\"12\" fill=\"#17191d\">\n");
	FOR_EACH (const struct flame_frame, frame, flame->frames)
		if (is_visible(flame, frame))
			append_frame(out, flame, frame,
				     HEADER_HEIGHT + (rows - 1 - frame->depth) * ROW_HEIGHT);
	g_string_append(out, "</g>\n");
}

static void append_script(GString *out, const struct flame *flame, const char *title,
			  const char *subtitle)
{
	g_string_append(out, "<script id=\"data\" type=\"application/json\">{\"title\":");
	escape_append_script(out, title);
	g_string_append(out, ",\"subtitle\":");
	escape_append_script(out, subtitle);
	g_string_append(out, ",\"flame\":");
	flame_append_json(out, flame);
	g_string_append_printf(out, "}</script>\n<script><![CDATA[\n%s%s%s]]></script>\n",
			       asset_elements_js, asset_flame_js, asset_svg_js);
}

void svg_draw(FILE *out, const struct flame *flame, const char *title, const char *remark)
{
	g_autoptr(GString) text = g_string_new("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
	g_autoptr(GString) subtitle = describe(flame, flame->tree->total);
	guint rows = count_rows(flame), height = HEADER_HEIGHT + rows * ROW_HEIGHT + MARGIN;

	g_string_prepend(subtitle, "Total: ");
	g_string_append_printf(subtitle, "%s.%s",
			       flame->is_comparison ? "; a width is before plus after" : "",
			       remark);
	g_string_append_printf(
		text,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
		"viewBox=\"0 0 %d %u\">\n<title>",
		WIDTH, height, WIDTH, height);
	escape_append_markup(text, title);
	g_string_append_printf(
		text,
		"</title>\n<style><![CDATA[\n%s%s]]></style>\n<g id=\"still\">\n"
		"<rect class=\"paper\" width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		asset_theme_css, asset_flame_css);
	append_header(text, flame, title, subtitle->str);
	append_still(text, flame, rows);
	g_string_append(text, "</g>\n");
	append_script(text, flame, title, subtitle->str);
	g_string_append(text, "</svg>\n");
	fwrite(text->str, 1, text->len, out);
}

/* A picture is shared without the warnings on standard error, so it states its own gaps. */
static GString *remark_on(const struct report *report)
{
	const struct profile *profile = report->profile;
	g_autofree char *losses = losses_describe(profile);
	GString *text = g_string_new(NULL);
	bool estimated = mode_has(profile->mode, SOURCE_ONCPU);

	FOR_EACH_POINTER (const struct report_lock, entry, report->locks)
		estimated |= entry->estimated;
	if (profile->deadlocks->len)
		g_string_append(text, " There is a deadlock.");
	if (report->locks->len < report->lock_count)
		g_string_append_printf(text, " The first %u of %u locks.", report->locks->len,
				       report->lock_count);
	if (report->filtered_ns)
		g_string_append_printf(text, " Filters left out %s.",
				       quantity_time(report->filtered_ns).text);
	if (estimated)
		g_string_append_printf(text, " %s is estimated from samples.",
				       mode_shows_locks(profile->mode) ? "Some spinning"
								       : "CPU time");
	if (losses)
		g_string_append_printf(text, " %s", losses);
	return text;
}

void svg_write(FILE *out, const struct report *report, const struct output_options *options)
{
	struct folding folding = { .holders = options->holders, .whole_names = options->verbose };
	g_autoptr(flame_t) flame =
		flame_create(flame_fold(report, folding, NULL), SVG_MOST_FRAMES, 1, "");
	g_autofree char *title = samples_title(report, options->holders);
	g_autoptr(GString) remark = remark_on(report);

	svg_draw(out, flame, title, remark->str);
}

void diff_svg_write(FILE *out, const struct diff *diff, const struct output_options *options)
{
	struct folding folding = { .holders = options->holders };
	g_autoptr(flame_t) flame =
		flame_create(flame_fold_diff(diff, folding), SVG_MOST_FRAMES, 1, "/s");
	g_autofree char *before = samples_title(diff->reports[BEFORE], options->holders);
	g_autofree char *after = samples_title(diff->reports[AFTER], options->holders);
	/* Both begin with the same subject. */
	g_autofree char *title = g_strconcat(diff_outcome_titles[diff_judge(diff)], ". ", before,
					     " \u2192", strchr(after, ':') + 1, NULL);
	g_autofree char *verdict = diff_describe(diff);
	g_autofree char *remark = g_strconcat(" Times are per second traced. ", verdict, NULL);

	svg_draw(out, flame, title, remark);
}
