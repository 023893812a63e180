/* The lengths of a lock's waits, in powers of two. */
#include "analysis/quantity.h"
#include "bpf/abi/bucket.h"
#include "output/text/text.h"

#define BUCKETS_PER_ROW 4
#define ROW_COUNT (BUCKET_COUNT / BUCKETS_PER_ROW)
#define BAR_LIMIT 50

static void put_row(struct page *page, uint32_t row, uint64_t count, uint64_t most)
{
	page_put(page, STYLE_PLAIN, "%7s - %7s %11s",
		 quantity_time(bucket_floor_ns(row * BUCKETS_PER_ROW)).text,
		 quantity_time(bucket_floor_ns((row + 1) * BUCKETS_PER_ROW)).text,
		 quantity_count(count).text);
	page_tab(page, page->column + 2);
	if (count) {
		int room = CLAMP(page->width - page->column, 1, BAR_LIMIT);
		g_autofree char *bar = g_strnfill(MAX(scale(room, count, most), 1), '#');

		page_put(page, STYLE_PLAIN, "%s", bar);
	}
	page_end_line(page);
}

void text_histogram(struct page *page, const struct histogram *histogram, int indent)
{
	uint64_t counts[ROW_COUNT] = { 0 }, most = 0;
	uint32_t first = ROW_COUNT, last = 0;

	for (uint32_t i = 0; i < histogram->length; i++) {
		uint32_t row = MIN(histogram->bins[i].bucket / BUCKETS_PER_ROW, ROW_COUNT - 1);

		if (histogram->bins[i].count <= 0)
			continue;
		counts[row] += histogram->bins[i].count;
		most = MAX(most, counts[row]);
		first = MIN(first, row);
		last = row;
	}
	if (!most) {
		page_line(page, STYLE_FAINT, indent, "no single wait was timed");
	}
	for (uint32_t row = first; row <= last; row++) {
		page_tab(page, indent);
		put_row(page, row, counts[row], most);
	}
}
