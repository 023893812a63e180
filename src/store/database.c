/*
 * Opens a recording in three steps. The file's header is checked by hand, since that gives better
 * messages than SQLite's. A read-only connection is then made, in the way that suits the state of
 * the write-ahead log. Last, each table is checked to be a plain one, so that reading runs no code
 * from the file.
 */
#include "store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "store/schema.h"
#include "store/wal.h"

#define MAGIC "SQLite format 3"
#define WAL_FORMAT 2
#define WRITER_PATIENCE_MS 10000
#define OPEN_ATTEMPTS 100
#define OPEN_RETRY_US 10000
#define SQL_BYTES 16384

/* The start of an SQLite file. Numbers are big-endian. */
struct header {
	char magic[16];
	uint16_t page_bytes; /* 1 stands for 65536 */
	uint8_t write_format;
	uint8_t read_format;
	uint8_t unused1[8];
	uint32_t page_count;
	uint8_t unused2[28];
	uint32_t user_version;
	uint8_t unused3[4];
	uint32_t application_id;
	uint8_t unused4[28];
};

/* What decides how a file is opened. */
struct file_state {
	bool in_wal_mode;
	bool in_use;	   /* by a recorder, or by any connection that shares the log's index */
	int64_t log_bytes; /* -1: it has no log */
};

bool database_fail_damaged(const char *path, const char *cause, GError **error)
{
	return fail(error, "'%s' is damaged: %s; copy it again, or record anew", path, cause);
}

bool database_fail(const char *path, sqlite3 *db, GError **error)
{
	int code = sqlite3_errcode(db);

	if (code == SQLITE_BUSY)
		return fail(error, "cannot read '%s': another program has it locked; try again",
			    path);
	if (code == SQLITE_CANTOPEN || code == SQLITE_READONLY || code == SQLITE_IOERR)
		return fail(error, "cannot read '%s': %s; try a copy of it in another folder", path,
			    sqlite3_errmsg(db));
	return database_fail_damaged(path, sqlite3_errmsg(db), error);
}

static bool check_header(const char *path, const struct header *header, uint64_t size_bytes,
			 GError **error)
{
	uint32_t version = GUINT32_FROM_BE(header->user_version);
	uint64_t page_bytes = GUINT16_FROM_BE(header->page_bytes);
	uint64_t whole_bytes =
		GUINT32_FROM_BE(header->page_count) * (page_bytes == 1 ? 65536 : page_bytes);

	if (!size_bytes)
		return fail(error, "'%s' is empty; make a recording with lockprof record", path);
	if (memcmp(header->magic, MAGIC, sizeof(header->magic)) != 0)
		return fail(error, "'%s' is not a recording; make one with lockprof record", path);
	if (size_bytes >= sizeof(*header) &&
	    GUINT32_FROM_BE(header->application_id) != SCHEMA_APPLICATION_ID)
		return fail(error,
			    "'%s' is another program's database, not a recording; "
			    "make one with lockprof record",
			    path);
	if (version > SCHEMA_VERSION)
		return fail(error,
			    "'%s' has format version %u, and this lockprof reads up to %d; "
			    "use a newer lockprof",
			    path, version, SCHEMA_VERSION);
	if (size_bytes < MAX(whole_bytes, sizeof(*header)))
		return fail(error,
			    "'%s' is cut short after %" G_GUINT64_FORMAT " bytes; copy it again",
			    path, size_bytes);
	if (!version)
		return database_fail_damaged(path, "it has no format version", error);
	return true;
}

static bool has_own_header(const char *path)
{
	struct header header;
	struct stat status;

	/* Opening a FIFO or a device has effects of its own. */
	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return false;

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd < 0)
		return false;

	bool is_whole = read(fd, &header, sizeof(header)) == sizeof(header);

	close(fd);
	return is_whole && !memcmp(header.magic, MAGIC, sizeof(header.magic)) &&
	       GUINT32_FROM_BE(header.application_id) == SCHEMA_APPLICATION_ID;
}

bool database_is_recording(const char *path)
{
	g_autofree char *resolved = realpath(path, NULL);
	const char *real_path = resolved ? resolved : path;

	if (g_str_has_suffix(real_path, WAL_LOG_SUFFIX) ||
	    g_str_has_suffix(real_path, WAL_INDEX_SUFFIX)) {
		g_autofree char *main_file =
			g_strndup(real_path, strrchr(real_path, '-') - real_path);

		if (has_own_header(main_file))
			return true;
	}
	return has_own_header(real_path);
}

/* SQLite calls most of these faults by one name, and would wait for ever on a FIFO. */
static bool check_file(const char *path, struct file_state *state, GError **error)
{
	struct flock lock = { .l_type = F_WRLCK };
	struct header header = { 0 };
	struct stat status;

	if (!stat(path, &status) && !S_ISREG(status.st_mode))
		return fail(error, "cannot read '%s': it is not a regular file; name a recording",
			    path);

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	bool readable = fd >= 0 && read(fd, &header, sizeof(header)) >= 0 && !fstat(fd, &status);
	int number = errno;

	state->in_wal_mode = header.read_format == WAL_FORMAT;
	state->in_use = readable && !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
	if (fd >= 0)
		close(fd);
	if (!readable)
		return fail(error, "cannot read '%s': %s; check its name and permissions", path,
			    strerror(number));
	return check_header(path, &header, status.st_size, error);
}

/* SQLite opens these by itself, and would wait for ever on a FIFO here too. */
static bool check_side_files(const char *real_path, GError **error)
{
	static const char *const suffixes[] = { WAL_LOG_SUFFIX, WAL_INDEX_SUFFIX,
						WAL_JOURNAL_SUFFIX };

	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		g_autofree char *name = g_strconcat(real_path, suffixes[i], NULL);
		struct stat status;

		if (lstat(name, &status))
			continue;
		if (!S_ISREG(status.st_mode))
			return fail(error, "cannot read '%s': it is not a regular file; remove it",
				    name);
		if (faccessat(AT_FDCWD, name, R_OK, AT_EACCESS) && errno == EACCES)
			return fail(error,
				    "cannot read '%s', which is part of the recording: %s; "
				    "check its permissions",
				    name, strerror(errno));
	}
	return true;
}

static void restrict_connection(sqlite3 *db)
{
	static const int features[] = {
		SQLITE_DBCONFIG_ENABLE_VIEW,
		SQLITE_DBCONFIG_ENABLE_TRIGGER,
		SQLITE_DBCONFIG_TRUSTED_SCHEMA,
		SQLITE_DBCONFIG_DQS_DML,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(features); i++)
		sqlite3_db_config(db, features[i], 0, NULL);
	sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_drop_modules(db, NULL);
	sqlite3_limit(db, SQLITE_LIMIT_LENGTH, SCHEMA_ROW_BYTES);
	sqlite3_limit(db, SQLITE_LIMIT_SQL_LENGTH, SQL_BYTES);
	sqlite3_limit(db, SQLITE_LIMIT_ATTACHED, 0);
	sqlite3_busy_timeout(db, WRITER_PATIENCE_MS);
}

/* A computed column would run the file's own code, and one named rowid would slow each look-up. */
static int refuse_odd_column(G_GNUC_UNUSED void *data, int count, char **values, char **names)
{
	for (int i = 0; i < count; i++)
		if (values[i] &&
		    ((!strcmp(names[i], "hidden") && strcmp(values[i], "0") != 0) ||
		     (!strcmp(names[i], "name") && !g_ascii_strcasecmp(values[i], "rowid"))))
			return 1;
	return 0;
}

static bool check_tables(const char *path, sqlite3 *db, GError **error)
{
	if (sqlite3_exec(db, "PRAGMA cell_size_check = ON; PRAGMA mmap_size = 0; BEGIN", NULL, NULL,
			 NULL))
		return database_fail(path, db, error);
	for (int table = 0; table < TABLE_COUNT; table++) {
		const char *name = schema_tables[table].name;
		g_autofree char *sql = g_strdup_printf("PRAGMA table_xinfo(%s)", name);
		g_autofree char *cause = g_strdup_printf("'%s' is not a plain table", name);

		if (schema_tables[table].since_version &&
		    !schema_has_table(table, database_version(db)))
			continue;
		/* This fails for a view, without looking into it. */
		if (sqlite3_table_column_metadata(db, "main", name, NULL, NULL, NULL, NULL, NULL,
						  NULL) &&
		    sqlite3_errcode(db) != SQLITE_ERROR)
			return database_fail(path, db, error);
		if (sqlite3_errcode(db) || sqlite3_exec(db, sql, refuse_odd_column, NULL, NULL))
			return database_fail_damaged(path, cause, error);
	}
	return true;
}

/* Left to itself, even a read-only connection creates the log and its index, and leaves them. */
static int connect_read_only(const char *real_path, const struct file_state *state, sqlite3 **db)
{
	const char *options = "", *setup = "";

	if (!state->in_wal_mode) {
		/* SQLite would apply a log that lies there, though it is another file's. */
		options = state->log_bytes > 0 ? "immutable=1" : "";
	} else if (state->in_use) {
		options = "readonly_shm=1";
	} else if (state->log_bytes > WAL_HEADER_BYTES) {
		/*
		 * The log is that of a killed recorder. This builds its index on the heap, and
		 * takes no real lock.
		 */
		options = "vfs=unix-none";
		setup = "PRAGMA locking_mode = EXCLUSIVE";
	} else {
		options = "immutable=1";
	}

	g_autofree char *escaped = g_uri_escape_string(real_path, "/", false);
	g_autofree char *uri = g_strdup_printf("file:%s?%s", escaped, options);
	int result = sqlite3_open_v2(uri, db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);

	if (result != SQLITE_OK)
		return result;
	restrict_connection(*db);
	sqlite3_db_config(*db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	return sqlite3_exec(*db, setup, NULL, NULL, NULL);
}

/* A recorder is between two steps: it sets up its log, updates the index, or removes both. */
static bool is_transient(const struct file_state *state, sqlite3 *db)
{
	return state->in_wal_mode && state->in_use &&
	       (sqlite3_errcode(db) == SQLITE_CANTOPEN || sqlite3_errcode(db) == SQLITE_READONLY);
}

sqlite3 *database_open(const char *path, GError **error)
{
	g_autofree char *resolved = realpath(path, NULL);
	const char *real_path = resolved ? resolved : path;

	for (int attempt = 1;; attempt++, g_usleep(OPEN_RETRY_US)) {
		bool is_last = attempt == OPEN_ATTEMPTS;
		g_autoptr(GError) failure = NULL;
		struct file_state state;
		sqlite3 *db = NULL;

		if (!check_file(path, &state, error) || !check_side_files(real_path, error))
			return NULL;
		state.log_bytes = wal_file_bytes(real_path, WAL_LOG_SUFFIX);
		/* The log is for the recorder to create. */
		if (state.in_wal_mode && state.in_use && state.log_bytes < 0) {
			if (!is_last)
				continue;
			state.in_use = false;
		}
		if (connect_read_only(real_path, &state, &db))
			database_fail(path, db, &failure);
		else if (check_tables(path, db, &failure))
			return db;
		is_last = is_last || !is_transient(&state, db);
		sqlite3_close(db);
		if (is_last) {
			g_propagate_error(error, g_steal_pointer(&failure));
			return NULL;
		}
	}
}

bool database_lacks_log(sqlite3 *db)
{
	const char *path = sqlite3_db_filename(db, "main");

	return sqlite3_uri_boolean(path, "immutable", false) &&
	       wal_file_bytes(path, WAL_LOG_SUFFIX) < 0;
}

int64_t database_number(sqlite3 *db, const char *query)
{
	sqlite3_stmt *statement;

	sqlite3_prepare_v2(db, query, -1, &statement, NULL);
	sqlite3_step(statement);

	int64_t number = sqlite3_column_int64(statement, 0);

	sqlite3_finalize(statement);
	return number;
}

int database_version(sqlite3 *db)
{
	return (int)database_number(db, "PRAGMA user_version");
}
