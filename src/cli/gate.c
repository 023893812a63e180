/*
 * Makes a report with only the worst lock, whatever the user's view, and checks each gate against
 * it. If none trips but the trace had a gap, a warning says what could not be checked.
 */
#include "cli/gate.h"

#include "analysis/quantity.h"
#include "cli/command.h"
#include "cli/message.h"
#include "profile/names.h"

static char *find_reason(const struct report *report, const struct settings *settings)
{
	const struct report_lock *worst = report->locks->len ? report->locks->pdata[0] : NULL;

	if (settings->fail_on_deadlock && report->profile->deadlocks->len)
		return g_strdup("--fail-on-deadlock: there is a deadlock");
	if (settings->fail_on_inversion && report->profile->inversions->len)
		return g_strdup("--fail-on-inversion: locks are taken in conflicting orders");
	if (settings->fail_on_stuck && report->profile->deadlocks->len)
		return g_strdup("--fail-on-stuck: there is a deadlock");
	if (settings->fail_on_stuck && report->stuck->len) {
		const struct report_lock *stuck = report->stuck->pdata[0];
		g_autofree char *name = name_of_lock(stuck->lock);

		return g_strdup_printf("--fail-on-stuck: %s has had no release for %s", name,
				       quantity_time(stuck->stuck_ns).text);
	}
	if (settings->fail_on_stuck && report_hang(report))
		return g_strdup_printf("--fail-on-stuck: jobs have been held up by the %s for %s",
				       report_hang(report)->lock->info.name,
				       quantity_time(report_hang(report)->stuck_ns).text);
	if (!settings->fail_over_ns || !worst || worst->stats.wait_ns <= settings->fail_over_ns)
		return NULL;

	g_autofree char *name = name_of_lock(worst->lock);

	return g_strdup_printf("--fail-over %s: threads waited %s for %s",
			       quantity_time(settings->fail_over_ns).text,
			       quantity_time(worst->stats.wait_ns).text, name);
}

static char *find_doubt_of_order(const struct profile *profile)
{
	const char *gap = profile_find_gap(profile, GAP_UNPROBED);

	return gap ? g_strconcat("--fail-on-inversion could not check everything. ", gap, NULL)
		   : NULL;
}

/* Why a hang may have gone unnoticed, to be freed; or NULL. */
static char *find_doubt(const struct report *report, const struct settings *settings)
{
	const char *gate = settings->fail_on_stuck ? "--fail-on-stuck" : "--fail-on-deadlock";

	if (!settings->fail_on_deadlock && !settings->fail_on_stuck)
		return settings->fail_on_inversion ? find_doubt_of_order(report->profile) : NULL;
	if (report->stuck->len) {
		g_autofree char *name =
			name_of_lock(((const struct report_lock *)report->stuck->pdata[0])->lock);

		return g_strdup_printf(
			"%s could not check what keeps %s, which is stuck; --fail-on-stuck would fail",
			gate, name);
	}
	if (report->verdict.gap)
		return g_strdup_printf("%s could not check everything. %s", gate,
				       report->verdict.gap);
	return NULL;
}

int gate_status(const struct profile *profile, const struct settings *settings)
{
	struct view_options view = settings->view;

	if (!gate_is_set(settings))
		return 0;
	view.sort = SORT_TOTAL;
	view.top = 1;
	view.by = BY_NOTHING;

	g_autoptr(report_t) report = report_create(profile, &view);
	g_autofree char *reason = find_reason(report, settings);
	g_autofree char *doubt = reason ? NULL : find_doubt(report, settings);

	if (reason && !settings->quiet)
		message_error(reason);
	if (doubt && !settings->quiet)
		message_warning(doubt);
	return reason ? STATUS_GATE : 0;
}
