/*
 * SQLite's own ways to survive a kill keep a second file, which gets lost when a recording is
 * copied, and which a reader without write access cannot play back. A recording needs neither: its
 * tables have no indexes and only gain rows at their ends, so a commit adds pages, and changes old
 * ones only to add rows and links to them. It is enough to write in this order:
 *
 * 1. The new pages. A full disk strikes here, before anything leads to them.
 * 2. Page 1, which has the file's size, and then the other old pages.
 * 3. COMMIT_PAGE, which counts the slices. Readers ignore the rows of a slice beyond the count.
 *
 * One window stays open: a few writes in step 2 when an inner page of a table splits, which takes
 * about 2 MB of rows. Nothing is synced, so a crash of the machine is not covered.
 */
#include "store/ordered.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>

struct page {
	int64_t offset;
	char data[ORDERED_PAGE_BYTES];
};

struct ordered {
	sqlite3_io_methods methods; /* first, so that the file leads here */
	const sqlite3_io_methods *original;
	int fd;
	int64_t committed_bytes;
	int64_t written_bytes;
	GArray *held_back; /* of struct page, in the order of the file */
	bool ignore_readers;
	int write_errno;
};

static struct ordered *ordered_of(const sqlite3_file *file)
{
	return (struct ordered *)file->pMethods;
}

static int put(struct ordered *ordered, const char *data, int64_t offset)
{
	for (ssize_t done = 0; done < ORDERED_PAGE_BYTES && !ordered->write_errno;) {
		ssize_t written =
			pwrite(ordered->fd, data + done, ORDERED_PAGE_BYTES - done, offset + done);

		if (written > 0)
			done += written;
		else if (!written || errno != EINTR)
			ordered->write_errno = written ? errno : ENOSPC;
	}
	return ordered->write_errno ? SQLITE_IOERR_WRITE : SQLITE_OK;
}

static int write_page(sqlite3_file *file, const void *data, int size_bytes, sqlite3_int64 offset)
{
	struct ordered *ordered = ordered_of(file);
	struct page page = { .offset = offset };

	if (size_bytes != ORDERED_PAGE_BYTES || ordered->write_errno)
		return SQLITE_IOERR_WRITE;
	if (offset < ordered->committed_bytes) {
		memcpy(page.data, data, size_bytes);
		g_array_append_val(ordered->held_back, page);
		return SQLITE_OK;
	}
	ordered->written_bytes = MAX(ordered->written_bytes, offset + size_bytes);
	if (put(ordered, data, offset) == SQLITE_OK)
		return SQLITE_OK;

	/* Only gives the space back: nothing leads to these pages. */
	G_GNUC_UNUSED int ignored = ftruncate(ordered->fd, ordered->committed_bytes);

	return SQLITE_IOERR_WRITE;
}

static int commit(struct ordered *ordered)
{
	const struct page *last = NULL;

	for (guint i = 0; i < ordered->held_back->len; i++) {
		const struct page *page = &g_array_index(ordered->held_back, struct page, i);

		if (page->offset / ORDERED_PAGE_BYTES + 1 == COMMIT_PAGE)
			last = page;
		else
			put(ordered, page->data, page->offset);
	}
	if (last)
		put(ordered, last->data, last->offset);
	g_array_set_size(ordered->held_back, 0);
	if (ordered->write_errno)
		return SQLITE_IOERR_WRITE;
	ordered->committed_bytes = ordered->written_bytes;
	return SQLITE_OK;
}

/* SQLITE_FCNTL_SYNC follows a commit's last write, also when syncing is off. */
static int control(sqlite3_file *file, int operation, void *argument)
{
	struct ordered *ordered = ordered_of(file);

	if (operation == SQLITE_FCNTL_SYNC)
		return commit(ordered);
	return ordered->original->xFileControl(file, operation, argument);
}

static int lock(sqlite3_file *file, int level)
{
	struct ordered *ordered = ordered_of(file);
	int result = ordered->original->xLock(file, level);

	return result == SQLITE_BUSY && level == SQLITE_LOCK_EXCLUSIVE && ordered->ignore_readers
		       ? SQLITE_OK
		       : result;
}

struct ordered *ordered_create(sqlite3 *db, int fd)
{
	struct ordered *ordered = g_new0(struct ordered, 1);
	sqlite3_file *file;

	sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
	ordered->original = file->pMethods;
	ordered->methods = *file->pMethods;
	ordered->methods.xWrite = write_page;
	ordered->methods.xFileControl = control;
	ordered->methods.xLock = lock;
	ordered->fd = fd;
	ordered->held_back = g_array_new(false, false, sizeof(struct page));
	file->pMethods = &ordered->methods;
	return ordered;
}

void ordered_destroy(struct ordered *ordered)
{
	g_array_unref(ordered->held_back);
	g_free(ordered);
}

void ordered_ignore_readers(struct ordered *ordered, bool ignore)
{
	ordered->ignore_readers = ignore;
}

int ordered_errno(const struct ordered *ordered)
{
	return ordered->write_errno;
}

uint64_t ordered_size_bytes(const struct ordered *ordered)
{
	return ordered->committed_bytes;
}
