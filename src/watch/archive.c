/*
 * Slices are appended to the current file until it is old or large enough to end. Before a new file
 * begins, and whenever the cap is passed, the oldest files are deleted.
 */
#include "watch/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "store/dated_name.h"
#include "store/recording.h"
#include "store/wal.h"

#define NAME_PREFIX "watch"
/* A file ends early at this part of the cap, so that making room drops only a part of the past. */
#define FILES_PER_CAP 8

struct archive {
	struct watch_options options;
	int folder_fd; /* holds the lock */
	struct recording *current;
	char *current_path;
	uint64_t current_ns;
	uint64_t current_bytes;
	uint64_t others_bytes;
};

static bool take_folder(struct archive *archive, GError **error)
{
	const char *folder = archive->options.folder;

	/*
	 * The recordings go to the user behind sudo, but the folder does not: whoever can write to
	 * it could plant links there for a later run as root, such as the systemd unit's.
	 */
	archive->folder_fd = g_mkdir_with_parents(folder, 0755)
				     ? -1
				     : open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (archive->folder_fd < 0 || faccessat(archive->folder_fd, ".", W_OK, AT_EACCESS))
		return fail(error, "cannot keep recordings in '%s': %s; choose another --dir",
			    folder, g_strerror(errno));
	if (flock(archive->folder_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return fail(error, "another lockprof watch records in '%s'; choose another --dir",
			    folder);
	return true;
}

struct archive *archive_open(const struct watch_options *options, GError **error)
{
	g_autoptr(archive_t) archive = g_new0(struct archive, 1);

	archive->options = *options;
	return take_folder(archive, error) ? g_steal_pointer(&archive) : NULL;
}

/* Includes SQLite's log, which a killed watch leaves. It is 0 for anything but a regular file. */
static uint64_t size_on_disk_bytes(const char *path)
{
	struct stat file;

	if (lstat(path, &file) || !S_ISREG(file.st_mode))
		return 0;
	return file.st_size + wal_size_bytes(path);
}

static void drop_current(struct archive *archive)
{
	g_clear_pointer(&archive->current, recording_destroy);
	/* Measured anew, since closing removes the log. */
	if (archive->current_path)
		archive->others_bytes += size_on_disk_bytes(archive->current_path);
	g_clear_pointer(&archive->current_path, g_free);
	archive->current_bytes = archive->current_ns = 0;
}

void archive_close(struct archive *archive)
{
	drop_current(archive);
	if (archive->folder_fd >= 0)
		close(archive->folder_fd);
	g_free(archive);
}

static int newest_first(const void *left, const void *right)
{
	return g_strcmp0(*(char *const *)right, *(char *const *)left);
}

/* The paths of its recordings but the current one, newest first. No other file is touched. */
static GPtrArray *list_others(const struct archive *archive)
{
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GDir) folder = g_dir_open(archive->options.folder, 0, NULL);

	for (const char *name; folder && (name = g_dir_read_name(folder));) {
		g_autofree char *path = g_build_filename(archive->options.folder, name, NULL);

		if (dated_name_matches(name, NAME_PREFIX) && g_strcmp0(path, archive->current_path))
			g_ptr_array_add(paths, g_steal_pointer(&path));
	}
	g_ptr_array_sort(paths, newest_first);
	return paths;
}

/* Deletes the oldest, until the rest fit beside a current file of `reserved_bytes`. */
static void make_room(struct archive *archive, uint64_t reserved_bytes)
{
	g_autoptr(GPtrArray) paths = list_others(archive);
	uint64_t sum_bytes = reserved_bytes;

	archive->others_bytes = 0;
	for (guint i = 0; i < paths->len; i++) {
		uint64_t size_bytes = size_on_disk_bytes(paths->pdata[i]);

		if (!size_bytes)
			continue;
		sum_bytes += size_bytes;
		if (sum_bytes <= archive->options.max_disk_bytes || unlink(paths->pdata[i]))
			archive->others_bytes += size_bytes;
		else
			wal_unlink(paths->pdata[i]);
	}
}

static uint64_t file_limit_bytes(const struct archive *archive)
{
	return archive->options.max_disk_bytes / FILES_PER_CAP;
}

/* The log is measured apart: it goes when the file ends, but a reader can make it grow. */
static bool is_full(const struct archive *archive)
{
	uint64_t log_bytes = wal_size_bytes(archive->current_path);

	return log_bytes >= file_limit_bytes(archive) ||
	       archive->current_bytes >= file_limit_bytes(archive) + log_bytes;
}

static bool begin_file(struct archive *archive, const struct profile *slice, GError **error)
{
	archive->current_path = dated_name_path(archive->options.folder, NAME_PREFIX,
						slice->epoch_ns + slice->start_ns);
	make_room(archive, file_limit_bytes(archive));
	archive->current = recording_open(archive->current_path, error);
	return archive->current;
}

bool archive_rotate(struct archive *archive, GError **error)
{
	bool finished = !archive->current || recording_finish(archive->current, error);

	drop_current(archive);
	return finished;
}

bool archive_add(struct archive *archive, const struct profile *slice, GError **error)
{
	if ((!archive->current && !begin_file(archive, slice, error)) ||
	    !recording_append(archive->current, slice, error)) {
		drop_current(archive);
		return false;
	}
	archive->current_ns += profile_span_ns(slice);
	archive->current_bytes = recording_size_bytes(archive->current);
	if (archive_size_bytes(archive) > archive->options.max_disk_bytes)
		make_room(archive, archive->current_bytes);
	/* Slices end a little off their grid, so the end that is nearest to the time counts. */
	if (archive->current_ns + profile_span_ns(slice) / 2 < archive->options.rotate_ns &&
	    !is_full(archive))
		return true;
	return archive_rotate(archive, error);
}

uint64_t archive_size_bytes(const struct archive *archive)
{
	return archive->others_bytes + archive->current_bytes;
}
