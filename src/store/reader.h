/* Reads one recording, slice by slice. The file is untrusted. */
#pragma once

#include "store/schema.h"

struct span {
	uint64_t start_ns;
	uint64_t duration_ns;
};

struct contents {
	struct stored_trace trace;
	bool complete;
	bool lacks_log;
	GArray *spans; /* of struct span, one for each slice; at least one */
};

struct reader;

struct reader *reader_open(const char *path, GError **error);
void reader_destroy(struct reader *reader);
typedef struct reader reader_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(reader_t, reader_destroy)

const struct contents *reader_contents(const struct reader *reader);
/* `index` is that of its span, and must rise from call to call. The caller destroys the slice. */
struct profile *reader_slice(struct reader *reader, uint32_t index, GError **error);
