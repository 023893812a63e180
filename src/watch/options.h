/* Where `watch` serves and what it keeps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* 0 and NULL ask for the defaults. */
struct watch_options {
	const char *listen;
	bool serves_pprof;
	uint32_t max_series;
	const char *folder; /* of the recordings; NULL: there are none */
	uint64_t rotate_ns;
	uint64_t max_disk_bytes;
};

#define WATCH_DEFAULT_LISTEN "127.0.0.1:9753"
#define WATCH_DEFAULT_MAX_SERIES 200
#define WATCH_LIMIT_MAX_SERIES 100000
#define WATCH_DEFAULT_ROTATE_MINUTES 10
#define WATCH_DEFAULT_MAX_DISK_GIB 1
#define WATCH_LEAST_DISK_BYTES (1 << 20)
