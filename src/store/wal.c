/* Finds the files beside a recording by their suffixes, without following links. */
#include "store/wal.h"

#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

int64_t wal_file_bytes(const char *path, const char *suffix)
{
	g_autofree char *name = g_strconcat(path, suffix, NULL);
	struct stat status;

	return lstat(name, &status) ? -1 : status.st_size;
}

uint64_t wal_size_bytes(const char *path)
{
	int64_t log_bytes = wal_file_bytes(path, WAL_LOG_SUFFIX);
	int64_t index_bytes = wal_file_bytes(path, WAL_INDEX_SUFFIX);

	return MAX(log_bytes, 0) + MAX(index_bytes, 0);
}

void wal_unlink(const char *path)
{
	static const char *const suffixes[] = { WAL_INDEX_SUFFIX, WAL_LOG_SUFFIX,
						WAL_JOURNAL_SUFFIX };

	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		g_autofree char *name = g_strconcat(path, suffixes[i], NULL);

		unlink(name);
	}
}
