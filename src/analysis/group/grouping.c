/*
 * A step that has something to change replaces report->profile with a copy, and the copy before it
 * is freed. The exception is the profile from before the families were merged: their members and
 * the timed holds still point into it.
 */
#include "analysis/group/grouping.h"

#include "analysis/group/as_lock.h"
#include "analysis/group/families.h"
#include "analysis/group/passed_over.h"
#include "analysis/group/selection.h"
#include "analysis/group/wrappers.h"
#include "analysis/judge/judge.h"

/* Takes the copy. NULL leaves the profile as it is. */
static void replace_profile(struct report *report, struct profile *copy)
{
	if (!copy)
		return;
	profile_destroy(report->unmerged);
	report->profile = report->unmerged = copy;
}

void grouping_name_locks(struct report *report)
{
	const GPtrArray *as_lock = report->view.as_lock;

	if (as_lock && as_lock->len)
		replace_profile(report, as_lock_regroup(report->profile, as_lock));
	replace_profile(report, passed_over_separate(report->profile));
	replace_profile(report, judge_sleeps(report));
	replace_profile(report, wrappers_rename(report->profile));
}

void grouping_filter(struct report *report)
{
	if (!filter_is_set(&report->view.filter))
		return;

	struct selection selection = selection_make(report->profile, &report->view.filter);

	report->filtered_ns =
		selection.dropped_ns + (report->view.idle ? selection.dropped_idle_ns : 0);
	report->context = selection.context;
	replace_profile(report, selection.profile);
}

void grouping_join_families(struct report *report)
{
	families_find(report);
	if (report->families->len && view_merges_families(&report->view))
		report->profile = report->merged = families_merge(report);
}
