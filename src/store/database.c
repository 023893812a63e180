#include "store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "store/schema.h"

#define MAGIC "SQLite format 3"
#define WAL_FORMAT 2
#define WRITER_PATIENCE_MS 10000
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
	/* To read such a file, SQLite would create others beside it. */
	if (header->read_format == WAL_FORMAT)
		return fail(error,
			    "'%s' was switched to a write-ahead log; switch it back with "
			    "sqlite3's PRAGMA journal_mode=DELETE",
			    path);
	return true;
}

/* SQLite calls most of these faults by one name, and would wait for ever on a FIFO. */
static bool check_file(const char *path, GError **error)
{
	struct header header = { 0 };
	struct stat status;

	if (!stat(path, &status) && !S_ISREG(status.st_mode))
		return fail(error, "cannot read '%s': it is not a regular file; name a recording",
			    path);

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	bool readable = fd >= 0 && read(fd, &header, sizeof(header)) >= 0 && !fstat(fd, &status);
	int number = errno;

	if (fd >= 0)
		close(fd);
	if (!readable)
		return fail(error, "cannot read '%s': %s; check its name and permissions", path,
			    strerror(number));
	return check_header(path, &header, status.st_size, error);
}

static void distrust(sqlite3 *db)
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

sqlite3 *database_open(const char *path, GError **error)
{
	/* SQLite gives names such as file:x and :memory: a meaning. */
	g_autofree char *plain = g_strconcat(*path == '/' ? "" : "./", path, NULL);
	sqlite3 *db = NULL;

	if (!check_file(path, error))
		return NULL;
	if (sqlite3_open_v2(plain, &db, SQLITE_OPEN_READONLY, NULL)) {
		database_fail(path, db, error);
	} else {
		distrust(db);
		if (check_tables(path, db, error))
			return db;
	}
	sqlite3_close(db);
	return NULL;
}
