/* Finds out what this machine lets this process trace, by trying each point where it can. */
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

/*
 * Returns an array of struct finding. The BPF programs are loaded and attached for a moment, and
 * follow no process.
 */
GArray *checkup_run(void);
