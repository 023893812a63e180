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
	if (!settings->fail_over_ns || !worst || worst->stats.wait_ns <= settings->fail_over_ns)
		return NULL;

	g_autofree char *name = name_of_lock(worst->lock);

	return g_strdup_printf("--fail-over %s: threads waited %s for %s",
			       quantity_time(settings->fail_over_ns).text,
			       quantity_time(worst->stats.wait_ns).text, name);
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

	if (reason && !settings->quiet)
		message_error(reason);
	return reason ? STATUS_GATE : 0;
}
