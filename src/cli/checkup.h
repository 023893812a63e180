/* What this machine lets this process trace. Each point is tried, where it can be. */
#pragma once

#include <glib.h>

enum verdict {
	VERDICT_OK,
	VERDICT_LIMITED, /* tracing works, and sees less */
	VERDICT_BLOCKED,
	VERDICT_UNKNOWN, /* something else is in the way of trying */
	VERDICT_COUNT
};

struct finding {
	enum verdict verdict;
	const char *topic;
	char *text; /* unless all is well: what it costs, and the remedy */
};

/* Of struct finding. The programs are loaded and attached for a moment, and follow no process. */
GArray *checkup_run(void);
