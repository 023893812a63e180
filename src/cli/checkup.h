/* What this machine lets this process trace. Each point is tried, where it can be. */
#pragma once

#include <glib.h>

enum health {
	HEALTH_OK,
	HEALTH_LIMITED, /* tracing works, and sees less */
	HEALTH_BLOCKED,
	HEALTH_UNKNOWN, /* something else is in the way of trying */
	HEALTH_COUNT
};

struct finding {
	enum health health;
	const char *topic;
	char *text; /* unless all is well: what it costs, and the remedy */
};

/* Of struct finding. The programs are loaded and attached for a moment, and follow no process. */
GArray *checkup_run(void);
