/* Opens for reading a file that claims to be a recording, and that may be anything. */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>

/*
 * Returns a read-only connection that is in a transaction, after checking that all of the schema's
 * tables are plain ones. It creates and changes no file.
 */
sqlite3 *database_open(const char *path, GError **error);
/* Whether the file is a recording of any version, even a damaged one, or its log or index. */
bool database_is_recording(const char *path);
/* True for a file that was never closed, and that has been parted from its write-ahead log. */
bool database_lacks_log(sqlite3 *db);

/* These set the error and return false. The second is for a call of SQLite that has just failed. */
bool database_fail_damaged(const char *path, const char *cause, GError **error);
bool database_fail(const char *path, sqlite3 *db, GError **error);
/* Returns the first value that the query gives, or 0 if it fails. */
int64_t database_number(sqlite3 *db, const char *query);
/* Returns the version of the file's format. */
int database_version(sqlite3 *db);
