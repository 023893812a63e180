/*
 * The file of a recording: where it goes, and its transactions.
 *
 * The first slice goes to a draft, which then takes the target's name. Each later one is a commit
 * to SQLite's write-ahead log. With a rollback journal, any reader could hold up commits for as
 * long as it liked, and one without write access could not read after a kill.
 *
 * The log is checkpointed, that is copied into the file, after each commit that no reader is in the
 * way of. Closing takes the file out of WAL mode, so that it needs no other.
 *
 * The file is private from its creation, and SQLite gives the log and its index the same mode and
 * owner.
 */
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
#include "store/database.h"
#include "store/draft.h"
#include "store/encoder.h"
#include "store/schema.h"
#include "store/wal.h"

#define PAGE_BYTES 4096
/* Readers take the log's write lock only for moments, to check or rebuild its index. */
#define BUSY_TIMEOUT_MS 2000

/* Syncing would disturb what is traced. A log that a reader made grow shrinks again to 1 MiB. */
#define SETTINGS_SQL                                                                               \
	"PRAGMA synchronous = OFF; PRAGMA cache_spill = OFF; PRAGMA cache_size = 128; "            \
	"PRAGMA wal_autocheckpoint = 1; PRAGMA journal_size_limit = 1048576; "
/* The log's index is then on the heap, and nobody else can read the file. */
#define EXCLUSIVE_SQL "PRAGMA locking_mode = EXCLUSIVE; "
/*
 * Checkpoints, deletes the log and rewrites page 1; fails while anyone else has the file open.
 * With DELETE for OFF, that one write would have a journal, which a kill could leave behind.
 */
#define LEAVE_WAL_SQL "PRAGMA journal_mode = OFF"

struct recording {
	char *label;	   /* the path as given */
	char *target;	   /* with no symbolic links */
	struct draft file; /* it has a path of its own until the first slice is in it */
	int folder_fd;	   /* see claim_name() */
	sqlite3 *db;
	struct encoder *encoder;
	uint32_t saved_slices;
	int64_t allocated_bytes;
};

/* `number` is an errno, or 0. */
static bool fail_with_cause(const struct recording *recording, const char *cause, int number,
			    GError **error)
{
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

static bool fail_to_write(const struct recording *recording, int number, GError **error)
{
	return fail_with_cause(recording, strerror(number), number, error);
}

/* True if `result`, of a call on `db`, is SQLITE_OK. */
static bool check_result(const struct recording *recording, sqlite3 *db, int result, GError **error)
{
	if (result == SQLITE_OK)
		return true;
	if (result == SQLITE_FULL)
		return fail_to_write(recording, ENOSPC, error);
	if ((result == SQLITE_IOERR || result == SQLITE_CANTOPEN) && sqlite3_system_errno(db))
		return fail_to_write(recording, sqlite3_system_errno(db), error);
	return fail_with_cause(recording, sqlite3_errstr(result), 0, error);
}

static bool execute(const struct recording *recording, const char *sql, GError **error)
{
	return check_result(recording, recording->db,
			    sqlite3_exec(recording->db, sql, NULL, NULL, NULL), error);
}

/*
 * A recorder locks the first byte of its file, which SQLite never does. Unlike SQLite's locks, this
 * kind stays when another descriptor of the file is closed.
 */
static void set_recorder_lock(int fd, short type)
{
	fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = type, .l_len = 1 });
}

static bool fail_for_other_recorder(const struct recording *recording, GError **error)
{
	return fail(error, "another lockprof is recording to '%s'; stop it, or choose another name",
		    recording->label);
}

/*
 * The file comes only with the first slice, so its name is claimed by a lock on a byte of its
 * folder. A folder takes only read locks, but others can still see them.
 */
static bool claim_name(struct recording *recording, GError **error)
{
	g_autofree char *folder = g_path_get_dirname(recording->target);
	g_autofree char *name = g_path_get_basename(recording->target);
	struct flock lock = { .l_type = F_RDLCK, .l_start = g_str_hash(name), .l_len = 1 };

	recording->folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (recording->folder_fd < 0 || fcntl(recording->folder_fd, F_OFD_SETLK, &lock))
		return true;
	lock.l_type = F_WRLCK;
	return fcntl(recording->folder_fd, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK ||
	       fail_for_other_recorder(recording, error);
}

/* Two recorders of one path would share a log. */
static bool check_no_recorder(const struct recording *recording, GError **error)
{
	struct flock lock = { .l_type = F_RDLCK, .l_len = 1 };
	int fd = open(recording->target, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd < 0)
		return true;

	bool is_locked = !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;

	close(fd);
	return !is_locked || fail_for_other_recorder(recording, error);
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

static bool check_target(const struct recording *recording, GError **error)
{
	int number = draft_try(recording->target);

	/* The log's name is longer, and may be too long. */
	if (!number && wal_file_bytes(recording->target, WAL_LOG_SUFFIX) < 0 && errno != ENOENT)
		number = errno;
	return number ? fail_to_write(recording, number, error)
		      : check_no_recorder(recording, error);
}

struct recording *recording_open(const char *path, GError **error)
{
	if (!check_kind(path, error))
		return NULL;

	g_autoptr(recording_t) recording = g_new0(struct recording, 1);

	recording->file.fd = recording->folder_fd = -1;
	recording->label = g_strdup(path);
	recording->target = find_target(path);
	if (!recording->target) {
		fail_to_write(recording, errno, error);
		return NULL;
	}
	return check_target(recording, error) && claim_name(recording, error)
		       ? g_steal_pointer(&recording)
		       : NULL;
}

static void close_database(struct recording *recording)
{
	if (recording->encoder)
		encoder_release(recording->encoder);
	g_clear_pointer(&recording->db, sqlite3_close);
}

static bool open_database(struct recording *recording, const char *path, const char *sql,
			  GError **error)
{
	close_database(recording);

	int result = sqlite3_open_v2(path, &recording->db,
				     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW, NULL);

	sqlite3_busy_timeout(recording->db, BUSY_TIMEOUT_MS);
	return check_result(recording, recording->db, result, error) &&
	       execute(recording, sql, error);
}

void recording_destroy(struct recording *recording)
{
	if (recording->db && recording->saved_slices) {
		execute(recording, "ROLLBACK", NULL);
		execute(recording, LEAVE_WAL_SQL, NULL);
	}
	close_database(recording);
	g_clear_pointer(&recording->encoder, encoder_destroy);
	/* A child that outlives lockprof may share the descriptor, and with it the lock. */
	set_recorder_lock(recording->file.fd, F_UNLCK);
	if (recording->folder_fd >= 0) {
		fcntl(recording->folder_fd, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK });
		close(recording->folder_fd);
	}
	draft_discard(&recording->file);
	g_free(recording->label);
	g_free(recording->target);
	g_free(recording);
}

/*
 * A checkpoint that ran out of space could not be finished, and the log would have to stay. So the
 * file gets its room first, and a full disk fails the commit instead.
 */
static bool commit(struct recording *recording, GError **error)
{
	int64_t needed_bytes = database_number(recording->db, "PRAGMA page_count") * PAGE_BYTES;
	int64_t more_bytes = needed_bytes - recording->allocated_bytes;
	int number = 0;

	if (more_bytes > 0) {
		do
			number = posix_fallocate(recording->file.fd, recording->allocated_bytes,
						 more_bytes);
		while (number == EINTR);
	}
	/* The others say that the file system cannot allocate ahead. */
	if (number == ENOSPC || number == EDQUOT || number == EFBIG)
		return fail_to_write(recording, number, error);
	recording->allocated_bytes = needed_bytes;
	return execute(recording, "COMMIT", error);
}

static bool write_slice(struct recording *recording, const struct profile *slice, GError **error)
{
	return check_result(recording, recording->db,
			    encoder_add(recording->encoder, recording->db, slice), error) &&
	       commit(recording, error);
}

/* It needs no journal, since it is deleted if anything fails. It ends closed, in WAL mode. */
static bool write_draft(struct recording *recording, const struct profile *slice, GError **error)
{
	g_autofree char *setup =
		g_strdup_printf(EXCLUSIVE_SQL SETTINGS_SQL
				"PRAGMA page_size = %d; PRAGMA journal_mode = OFF; "
				"PRAGMA auto_vacuum = NONE; "
				"BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d",
				PAGE_BYTES, SCHEMA_APPLICATION_ID, SCHEMA_VERSION);
	int number = draft_create(&recording->file, recording->target, DRAFT_PRIVATE);

	signal(SIGXFSZ, SIG_IGN);
	if (number)
		return fail_to_write(recording, number, error);
	set_recorder_lock(recording->file.fd, F_WRLCK);
	recording->encoder = encoder_create();

	bool written = open_database(recording, recording->file.path, setup, error) &&
		       write_slice(recording, slice, error) &&
		       execute(recording, "PRAGMA journal_mode = WAL", error);

	close_database(recording);
	return written;
}

static bool sync_file(const struct recording *recording, int fd, GError **error)
{
	return !fsync(fd) || errno == EINVAL || fail_to_write(recording, errno, error);
}

static bool rename_to_target(const struct recording *recording, struct draft *draft, GError **error)
{
	if (rename(draft->path, recording->target))
		return fail_to_write(recording, errno, error);
	g_clear_pointer(&draft->path, g_free);
	return true;
}

static bool move_into_place(struct recording *recording, GError **error)
{
	/* Syncing can stall the trace, so it is done only to protect a file that is replaced. */
	if (!access(recording->target, F_OK) && !sync_file(recording, recording->file.fd, error))
		return false;
	if (!check_no_recorder(recording, error))
		return false;
	/*
	 * SQLite would apply a killed recorder's log to the new file. The old file may be damaged
	 * without that log, so it goes first.
	 */
	if (wal_file_bytes(recording->target, WAL_LOG_SUFFIX) > 0)
		unlink(recording->target);
	wal_unlink(recording->target);
	return rename_to_target(recording, &recording->file, error);
}

/* SQLite opens the log at the first read. */
static bool open_log(struct recording *recording, GError **error)
{
	if (open_database(recording, recording->target, SETTINGS_SQL "PRAGMA user_version", NULL))
		return true;
	/* The index is a shared mapping, which some file systems refuse. */
	if (!open_database(recording, recording->target,
			   EXCLUSIVE_SQL SETTINGS_SQL "PRAGMA user_version", error))
		return false;

	g_autofree char *index = g_strconcat(recording->target, WAL_INDEX_SUFFIX, NULL);

	unlink(index);
	return true;
}

bool recording_append(struct recording *recording, const struct profile *slice, GError **error)
{
	if (!recording->saved_slices) {
		if (!write_draft(recording, slice, error) || !move_into_place(recording, error))
			return false;
		recording->saved_slices = 1;
		return open_log(recording, error);
	}
	if (!execute(recording, "BEGIN IMMEDIATE", error) || !write_slice(recording, slice, error))
		return false;
	recording->saved_slices++;
	return true;
}

/* The copy is in WAL mode too, at first, since page 1 says so. */
static bool copy_database(const struct recording *recording, const char *path, GError **error)
{
	sqlite3 *copy;
	int result =
		sqlite3_open_v2(path, &copy, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW, NULL);

	if (result == SQLITE_OK)
		result = sqlite3_exec(copy, "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF",
				      NULL, NULL, NULL);
	if (result == SQLITE_OK) {
		sqlite3_backup *backup = sqlite3_backup_init(copy, "main", recording->db, "main");

		result = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
		sqlite3_backup_finish(backup);
	}
	if (result == SQLITE_DONE)
		result = sqlite3_exec(copy, LEAVE_WAL_SQL, NULL, NULL, NULL);

	bool copied = check_result(recording, copy, result, error);

	sqlite3_close(copy);
	return copied;
}

/* Readers keep the old file and its log, which have no names from then on. */
static bool replace_with_copy(struct recording *recording, GError **error)
{
	struct draft copy = { .fd = -1 };
	int number = draft_create(&copy, recording->target, DRAFT_PRIVATE);

	if (number)
		return fail_to_write(recording, number, error);

	bool replaced = copy_database(recording, copy.path, error) &&
			sync_file(recording, copy.fd, error) &&
			rename_to_target(recording, &copy, error);

	if (replaced)
		wal_unlink(recording->target);
	draft_discard(&copy);
	return replaced;
}

bool recording_finish(struct recording *recording, GError **error)
{
	if (!recording->saved_slices)
		return fail(error, "cannot write '%s': nothing was traced", recording->label);
	if (!execute(recording, "UPDATE progress SET complete = 1", error))
		return false;

	bool finished = execute(recording, LEAVE_WAL_SQL, NULL)
				? sync_file(recording, recording->file.fd, error)
				: replace_with_copy(recording, error);

	close_database(recording);
	return finished;
}

uint64_t recording_size_bytes(const struct recording *recording)
{
	if (!recording->saved_slices)
		return 0;
	return recording->allocated_bytes + wal_size_bytes(recording->target);
}
