/*
 * Until it is closed, a recording has SQLite's write-ahead log (PATH-wal) and the log's index
 * (PATH-shm) beside it. SQLite finds them by name, after it has resolved symbolic links, so `path`
 * must not be one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WAL_LOG_SUFFIX "-wal"
#define WAL_INDEX_SUFFIX "-shm"
/* lockprof writes none, but sqlite3 does when it changes a finished recording. */
#define WAL_JOURNAL_SUFFIX "-journal"
/* A log of this size or less holds no page. */
#define WAL_HEADER_BYTES 32

/* Returns the size of the file with this suffix, or -1 if there is none. */
int64_t wal_file_bytes(const char *path, const char *suffix);
/* Returns the size of the log and its index together. */
uint64_t wal_size_bytes(const char *path);
/* Deletes them, and a rollback journal. */
void wal_unlink(const char *path);
