/* The table of `top`. Its columns depend on the width alone, so that they stand still. */
#pragma once

#include "output/text/page.h"
#include "top/timeline.h"

struct ranking {
	const struct report *report;
	const struct snapshot *snapshot; /* for the trend; NULL: there is none */
	bool per_second;		 /* else totals */
	bool one_process;		 /* the title names it, so its column is the first to go */
	bool unicode;
};

void ranking_put_headings(struct page *page, const struct ranking *ranking);
void ranking_put_lock(struct page *page, const struct ranking *ranking,
		      const struct report_lock *entry);
/* One line: the waiting in all, and by layer. */
void ranking_put_totals(struct page *page, const struct ranking *ranking);
/* As in "shop 4121": that of the thread that waited most. To be freed. */
char *ranking_process(const struct report_lock *entry);
/* As in "kernel rwsem". To be freed. */
char *ranking_type(const struct report_lock *entry);
/* The lock's waiting in up to `width` slices, against its own peak. To be freed. */
char *ranking_trend(const struct ranking *ranking, const struct report_lock *entry, int width);
