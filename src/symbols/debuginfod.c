/*
 * Loads libdebuginfod with dlopen(), and stops its downloads once they have used up one shared
 * limit of time.
 */
#include "symbols/debuginfod.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

#include "symbols/warnings.h"

/* For all downloads together. What was fetched in time stays in the library's cache. */
#define DEFAULT_LIMIT_SECONDS 30

/* The library is loaded on demand: it brings in curl and TLS, which no other run should pay for. */
struct debuginfod {
	struct warnings *warnings;
	void *client;
	int (*find)(void *client, const unsigned char *build_id, int size_bytes, char **path);
	void (*end)(void *client);
	int64_t left_us;
};

/* The library calls back on the thread that asked. */
static __thread int64_t deadline_us;

static int is_late(void *client G_GNUC_UNUSED, long done G_GNUC_UNUSED, long total G_GNUC_UNUSED)
{
	return g_get_monotonic_time() > deadline_us;
}

static int64_t limit_us(void)
{
	const char *text = g_getenv("DEBUGINFOD_MAXTIME");
	guint64 seconds;

	if (!text || !g_ascii_string_to_unsigned(text, 10, 1, G_MAXINT, &seconds, NULL))
		seconds = DEFAULT_LIMIT_SECONDS;
	return seconds * G_USEC_PER_SEC;
}

static bool load_library(struct debuginfod *debuginfod)
{
	void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
	void (*set_progress)(void *client, int (*progress)(void *, long, long));
	void *(*begin)(void);

	if (!library)
		return false;
	begin = dlsym(library, "debuginfod_begin");
	set_progress = dlsym(library, "debuginfod_set_progressfn");
	debuginfod->find = dlsym(library, "debuginfod_find_debuginfo");
	debuginfod->end = dlsym(library, "debuginfod_end");
	if (!begin || !set_progress || !debuginfod->find || !debuginfod->end)
		return false;
	debuginfod->client = begin();
	if (debuginfod->client)
		set_progress(debuginfod->client, is_late);
	return debuginfod->client;
}

struct debuginfod *debuginfod_create(struct warnings *warnings)
{
	struct debuginfod debuginfod = { .warnings = warnings, .left_us = limit_us() };
	const char *servers = g_getenv("DEBUGINFOD_URLS");

	if (!servers || !*servers) {
		warnings_add(warnings, "--debuginfod has no server to ask: set DEBUGINFOD_URLS "
				       "(sudo drops it unless told to keep it)");
		return NULL;
	}
	if (!load_library(&debuginfod)) {
		warnings_add(warnings, "--debuginfod needs libdebuginfod: install libdebuginfod1, "
				       "and use a lockprof that is not static");
		return NULL;
	}
	return g_memdup2(&debuginfod, sizeof(debuginfod));
}

void debuginfod_destroy(struct debuginfod *debuginfod)
{
	if (debuginfod)
		debuginfod->end(debuginfod->client);
	g_free(debuginfod);
}

int debuginfod_fetch(struct debuginfod *debuginfod, const char *build_id)
{
	int fd;

	if (!debuginfod || !build_id || debuginfod->left_us <= 0)
		return -1;
	deadline_us = g_get_monotonic_time() + debuginfod->left_us;
	fd = debuginfod->find(debuginfod->client, (const unsigned char *)build_id, 0, NULL);
	debuginfod->left_us = deadline_us - g_get_monotonic_time();
	if (debuginfod->left_us <= 0)
		warnings_add(debuginfod->warnings,
			     "debuginfod ran out of time, so some names may be missing: "
			     "run again, or give it more seconds in DEBUGINFOD_MAXTIME");
	return MAX(fd, -1);
}
