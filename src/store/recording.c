/* The file of a recording: where it goes, and its transactions. */
#include "store/recording.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "store/draft.h"
#include "store/encoder.h"
#include "store/ordered.h"
#include "store/schema.h"

/* While someone reads the file, slices wait in memory: the trace must not stall. */
#define MOST_DEFERRED_SLICES 60
#define LAST_COMMIT_PATIENCE_MS 2000

struct recording {
	char *label;	   /* the path as given */
	char *target;	   /* with no symbolic links */
	struct draft file; /* it has a path of its own until the first slice is in it */
	sqlite3 *db;
	struct ordered *ordered;
	struct encoder *encoder;
	uint32_t saved_slices;
	uint32_t deferred_slices;
};

static bool fail_to_write(const struct recording *recording, int number, GError **error)
{
	const char *cause = number ? strerror(number) : sqlite3_errmsg(recording->db);
	const char *remedy = "choose another place";

	if (number == ENOENT)
		remedy = "create its folder, or choose another place";
	else if (number == EISDIR)
		remedy = "give -o a file's name";
	else if (number == ENOSPC || number == EDQUOT)
		remedy = "free some space, or choose another place";
	if (!recording->saved_slices)
		return fail(error, "cannot write '%s': %s; %s", recording->label, cause, remedy);
	return fail(error, "cannot write '%s': %s; it can be read up to slice %u; %s",
		    recording->label, cause, recording->saved_slices, remedy);
}

static bool fail_in_sqlite(const struct recording *recording, GError **error)
{
	return fail_to_write(recording, recording->ordered ? ordered_errno(recording->ordered) : 0,
			     error);
}

/* A symbolic link stays, and its target is replaced. NULL sets errno. */
static char *find_target(const char *path)
{
	g_autofree char *folder = g_path_get_dirname(path);
	g_autofree char *name = g_path_get_basename(path);
	struct stat status;

	/* stat comes first because realpath ignores fs.protected_symlinks. */
	if (!stat(path, &status))
		return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) ? NULL : realpath(path, NULL);
	if (errno != ENOENT)
		return NULL;

	g_autofree char *real_folder = realpath(folder, NULL);

	return real_folder ? g_build_filename(real_folder, name, NULL) : NULL;
}

static bool check_kind(const char *path, GError **error)
{
	struct stat status;
	bool exists = !stat(path, &status);

	if (!exists && errno == ENOENT && !lstat(path, &status))
		return fail(error,
			    "cannot write '%s': it links to nothing; give -o the file's name",
			    path);
	if (exists ? !S_ISREG(status.st_mode) : g_str_has_suffix(path, "/"))
		return fail(error,
			    "cannot write '%s': a recording must be a regular file; "
			    "give -o a file's name",
			    path);
	return true;
}

struct recording *recording_open(const char *path, GError **error)
{
	if (!check_kind(path, error))
		return NULL;

	g_autoptr(recording_t) recording = g_new0(struct recording, 1);

	recording->file.fd = -1;
	recording->label = g_strdup(path);
	recording->target = find_target(path);

	int number = recording->target ? draft_try(recording->target) : errno;

	if (!number)
		return g_steal_pointer(&recording);
	fail_to_write(recording, number, error);
	return NULL;
}

void recording_destroy(struct recording *recording)
{
	g_clear_pointer(&recording->encoder, encoder_destroy);
	sqlite3_close(recording->db);
	g_clear_pointer(&recording->ordered, ordered_destroy);
	draft_discard(&recording->file);
	g_free(recording->label);
	g_free(recording->target);
	g_free(recording);
}

static int execute(const struct recording *recording, const char *sql)
{
	return sqlite3_exec(recording->db, sql, NULL, NULL, NULL);
}

static bool create(struct recording *recording, GError **error)
{
	g_autofree char *setup = g_strdup_printf(
		"PRAGMA page_size = %d; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; "
		"PRAGMA auto_vacuum = NONE; PRAGMA cache_spill = OFF; PRAGMA cache_size = 128; "
		"BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d",
		ORDERED_PAGE_BYTES, SCHEMA_APPLICATION_ID, SCHEMA_VERSION);
	int number = draft_create(&recording->file, recording->target);

	signal(SIGXFSZ, SIG_IGN);
	if (number)
		return fail_to_write(recording, number, error);
	if (sqlite3_open_v2(recording->file.path, &recording->db,
			    SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW, NULL))
		return fail_in_sqlite(recording, error);
	recording->ordered = ordered_create(recording->db, recording->file.fd);
	recording->encoder = encoder_create(recording->db);
	return !execute(recording, setup) || fail_in_sqlite(recording, error);
}

static bool begin(struct recording *recording, GError **error)
{
	if (!recording->db)
		return create(recording, error);
	return !sqlite3_get_autocommit(recording->db) || !execute(recording, "BEGIN") ||
	       fail_in_sqlite(recording, error);
}

/* Unless it insists, a reader makes it leave the transaction open for the next slice. */
static bool commit(struct recording *recording, bool insist, GError **error)
{
	int result = execute(recording, "COMMIT");

	if (result == SQLITE_BUSY && !insist)
		return true;
	if (result == SQLITE_BUSY) {
		ordered_ignore_readers(recording->ordered, true);
		result = execute(recording, "COMMIT");
		ordered_ignore_readers(recording->ordered, false);
	}
	if (result != SQLITE_OK)
		return fail_in_sqlite(recording, error);
	if (!recording->file.path)
		recording->saved_slices += recording->deferred_slices;
	recording->deferred_slices = 0;
	return true;
}

static bool sync_file(const struct recording *recording, GError **error)
{
	return !fsync(recording->file.fd) || errno == EINVAL ||
	       fail_to_write(recording, errno, error);
}

/* Syncing can stall the trace, so it is done here only to protect a file that is replaced. */
static bool move_into_place(struct recording *recording, GError **error)
{
	if (!access(recording->target, F_OK) && !sync_file(recording, error))
		return false;
	if (rename(recording->file.path, recording->target))
		return fail_to_write(recording, errno, error);
	g_clear_pointer(&recording->file.path, g_free);
	recording->saved_slices = 1;
	return true;
}

bool recording_append(struct recording *recording, const struct profile *slice, GError **error)
{
	if (!begin(recording, error))
		return false;
	if (encoder_add(recording->encoder, slice) != SQLITE_OK)
		return fail_in_sqlite(recording, error);
	recording->deferred_slices++;
	if (recording->file.path)
		return commit(recording, true, error) && move_into_place(recording, error);
	return commit(recording, recording->deferred_slices >= MOST_DEFERRED_SLICES, error);
}

bool recording_finish(struct recording *recording, GError **error)
{
	if (!recording->saved_slices)
		return fail(error, "cannot write '%s': nothing was traced", recording->label);
	sqlite3_busy_timeout(recording->db, LAST_COMMIT_PATIENCE_MS);
	if (!begin(recording, error))
		return false;
	if (execute(recording, "UPDATE progress SET complete = 1"))
		return fail_in_sqlite(recording, error);
	return commit(recording, true, error) && sync_file(recording, error);
}

uint64_t recording_size_bytes(const struct recording *recording)
{
	return recording->ordered ? ordered_size_bytes(recording->ordered) : 0;
}
