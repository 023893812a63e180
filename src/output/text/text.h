/*
 * The parts of the text report, which `top` uses too. Each writes whole lines to a page, unless it
 * says otherwise.
 */
#pragma once

#include "analysis/callers.h"
#include "output/text/page.h"

/* A row with less than one part in so many of the total is noise. */
#define TEXT_NOISE_PARTS 1000

/* text_table.c: the first `count` of the entries, with shares of `whole_ns`, or of the groups. */
void text_table(struct page *page, const GPtrArray *entries, guint count, uint64_t whole_ns,
		enum sort_key sort);
void text_groups(struct page *page, const struct report *report, guint count);

/* text_lock.c: the diagnosis, waiters, holders, activity and chain of one lock. */
void text_lock(struct page *page, const struct report_lock *entry);

/* text_histogram.c */
void text_histogram(struct page *page, const struct histogram *histogram, int indent);

/* text_verdict.c */
void text_verdict(struct page *page, const struct report *report);
/* To be freed; NULL if there is none. */
char *text_next_command(const struct report *report, const struct output_options *options);

/* text_blocked.c: the places of a verdict that cannot tell; and, each after an empty line, the
 * rest. */
void text_unknown(struct page *page, const struct report *report);
void text_blocked(struct page *page, const struct report *report);
void text_judgements(struct page *page, const struct report *report);

/* text_cause.c: the path of a report that has a cause; and the step of a verdict that has one. */
void text_path(struct page *page, const struct report *report);
void text_step(struct page *page, const struct report *report);

/* text_worst.c */
void text_worst(struct page *page, const struct report *report);

/* text_hangs.c: all of them, each after an empty line; or one. */
void text_hangs(struct page *page, const struct report *report);
void text_stuck(struct page *page, const struct report *report, const struct report_lock *entry);
void text_deadlock(struct page *page, const struct report *report, const struct deadlock *deadlock);

/* text_holds.c and text_inversions.c: each after an empty line. */
void text_holds(struct page *page, const struct report *report);
void text_inversions(struct page *page, const struct report *report);
/* "shards[*].lock (64 locks)", to be freed. */
char *text_hold_label(const struct hold_sum *sum);

/* text_times.c: the totals and the body of the report in a view of times. */
void text_time_totals(struct page *page, const struct report *report);
void text_times(struct page *page, const struct report *report);

/* text_stack.c: "cache_get (cache.c:52) < handle_get", as far as fits with `reserve` to spare. */
void text_callers(struct page *page, const struct callers *callers, int reserve);
/* One frame to a line: all with -v, else the program's own and the call in which they wait. */
void text_stack(struct page *page, const struct stack *stack, int indent);
/* "cache.c:52", to be freed; with -v the whole path. NULL if the file is unknown. */
char *text_source(const struct page *page, const char *file, uint32_t line);

/* Where the text of a row begins, after its label and its share. */
#define TEXT_COLUMN 19

/* Equal for stacks that text_callers(), or with -v text_stack(), shows alike. To be freed. */
char *text_stack_key(const struct page *page, const struct stack *stack,
		     const struct callers *callers);

static inline const char *text_thread_name(const struct thread *thread)
{
	return thread->comm ? thread->comm : "unknown";
}
