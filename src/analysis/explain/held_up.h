/* The verdict's part that is not about locks: blocked jobs, requests, and what was not judged. */
#pragma once

#include "analysis/results.h"

/* Returns the first of report->blocked that matters to the whole program, or NULL. */
const struct report_lock *held_up_find(const struct report *report);

/* Each appends whole sentences. */
void held_up_say(struct report *report, const struct report_lock *entry, GString *text);
void held_up_say_requests(const struct report *report, GString *text);
/* Returns false, and says nothing, if there is evidence enough for an all-clear. */
bool held_up_say_unknown(struct report *report, GString *text);

/* Sets the diagnosis of one of report->blocked: why it was so judged, and what to do. */
void held_up_explain(struct report_lock *entry);

/* Whether the entry is an event loop, whose waiters are the work that is ready for it. */
bool held_up_is_loop(const struct report_lock *entry);
