/*
 * A regular file is written as a draft beside its target, and renamed at the commit. Anything else
 * is written through a descriptor. The stream that callers get is our own, so that the errno of the
 * first failed write is kept for the message.
 */
#include "cli/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "store/database.h"
#include "store/draft.h"

#define LINK_LIMIT 40
#define DEFAULT_WIDTH 80

struct destination {
	char *label;	   /* for messages */
	char *target;	   /* the file to replace; NULL when writing in place */
	struct draft file; /* when writing in place, only a descriptor */
	enum draft_access access;
	bool is_stdout;
	FILE *stream;
	int write_errno;
};

static bool fail_to_write(const struct destination *destination, int number, GError **error)
{
	const char *remedy = "choose another place with -o";
	bool is_full = number == ENOSPC || number == EDQUOT;

	/* Some commands take no -o. */
	if (destination->is_stdout)
		remedy = is_full ? "free some space, or redirect it" : "redirect it";
	else if (number == ENOENT)
		remedy = "create its folder, or choose another place with -o";
	else if (number == EISDIR)
		remedy = "give -o a file's name";
	else if (is_full)
		remedy = "free some space, or choose another place with -o";
	return fail(error, "cannot write %s: %s; %s", destination->label, strerror(number), remedy);
}

/* This and use_path() return 0 or an errno. */
static int use_descriptor(struct destination *destination, int fd)
{
	int flags = fcntl(fd, F_GETFL);

	destination->is_stdout = fd == STDOUT_FILENO;
	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
		return EBADF;
	destination->file.fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return destination->file.fd < 0 ? errno : 0;
}

/* N for /dev/fd/N and /proc/self/fd/N, where /dev/stdout and its like lead; else -1. */
static int descriptor_named(const char *path)
{
	static const char *const folders[] = { "/dev/fd/", "/proc/self/fd/" };
	guint64 fd;

	for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
		if (g_str_has_prefix(path, folders[i]) &&
		    g_ascii_string_to_unsigned(path + strlen(folders[i]), 10, 0, INT_MAX, &fd,
					       NULL))
			return fd;
	return -1;
}

/* Unlike realpath, this also follows a link to a file that does not exist yet. */
static char *follow_links(const char *start)
{
	char *path = g_strdup(start);

	for (int i = 0; i < LINK_LIMIT && descriptor_named(path) < 0; i++) {
		g_autofree char *link = g_file_read_link(path, NULL);
		g_autofree char *folder = g_path_get_dirname(path);

		if (!link)
			break;
		g_free(path);
		path = *link == '/' ? g_strdup(link) : g_build_filename(folder, link, NULL);
	}
	return path;
}

static int use_path(struct destination *destination, const char *path)
{
	struct stat status;
	bool exists = !stat(path, &status);

	/* This includes a link that fs.protected_symlinks forbids following. */
	if (!exists && errno != ENOENT)
		return errno;
	if (exists ? S_ISDIR(status.st_mode) : g_str_has_suffix(path, "/"))
		return EISDIR;

	g_autofree char *target = follow_links(path);

	if (descriptor_named(target) >= 0)
		return use_descriptor(destination, descriptor_named(target));
	if (exists && !S_ISREG(status.st_mode)) {
		destination->file.fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
		return destination->file.fd < 0 ? errno : 0;
	}
	if (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
		return errno;
	destination->target = g_steal_pointer(&target);

	return draft_try(destination->target);
}

struct destination *destination_open(const char *path, GError **error)
{
	g_autoptr(destination_t) destination = g_new0(struct destination, 1);
	bool standard = !path || !strcmp(path, "-");

	destination->file.fd = -1;
	destination->label = standard ? g_strdup("standard output") : g_strdup_printf("'%s'", path);

	int number =
		standard ? use_descriptor(destination, STDOUT_FILENO) : use_path(destination, path);

	if (!number)
		return g_steal_pointer(&destination);
	fail_to_write(destination, number, error);
	return NULL;
}

void destination_destroy(struct destination *destination)
{
	if (destination->stream)
		fclose(destination->stream);
	draft_discard(&destination->file);
	g_free(destination->label);
	g_free(destination->target);
	g_free(destination);
}

bool destination_is_stdout(const struct destination *destination)
{
	return destination->is_stdout;
}

void destination_make_private(struct destination *destination)
{
	destination->access = DRAFT_PRIVATE;
}

uint32_t destination_width(const struct destination *destination)
{
	struct winsize size;

	if (ioctl(destination->file.fd, TIOCGWINSZ, &size))
		return 0;
	return size.ws_col ? size.ws_col : DEFAULT_WIDTH;
}

/* stdio remembers that a write failed, but not why. */
static ssize_t write_all(void *cookie, const char *data, size_t size_bytes)
{
	struct destination *destination = cookie;

	for (size_t done = 0; done < size_bytes && !destination->write_errno;) {
		ssize_t written = write(destination->file.fd, data + done, size_bytes - done);

		if (written >= 0)
			done += written;
		else if (errno == EAGAIN) /* a COMMAND may have made a shared pipe non-blocking */
			poll(&(struct pollfd){ .fd = destination->file.fd, .events = POLLOUT }, 1,
			     -1);
		else if (errno != EINTR)
			destination->write_errno = errno;
	}
	return size_bytes;
}

FILE *destination_begin(struct destination *destination, GError **error)
{
	int number = destination->target ? draft_create(&destination->file, destination->target,
							destination->access)
					 : 0;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (!number)
		destination->stream = fopencookie(destination, "w",
						  (cookie_io_functions_t){ .write = write_all });
	if (!destination->stream)
		fail_to_write(destination, number ? number : errno, error);
	return destination->stream;
}

bool destination_flush(struct destination *destination)
{
	fflush(destination->stream);
	return !destination->write_errno;
}

bool destination_commit(struct destination *destination, GError **error)
{
	fclose(g_steal_pointer(&destination->stream));

	int number = destination->write_errno;

	if (!number && destination->target && fsync(destination->file.fd) && errno != EINVAL)
		number = errno;
	if (number && number != EPIPE)
		return fail_to_write(destination, number, error);

	g_autofree char *temporary = g_steal_pointer(&destination->file.path);

	/* The command line was checked for this, but a trace can last for days. */
	if (temporary && database_is_recording(destination->target))
		return fail(error, "%s has become a recording, and is kept; the result is in '%s'",
			    destination->label, temporary);
	if (temporary && rename(temporary, destination->target))
		return fail(error, "cannot replace %s: %s; the result is in '%s'",
			    destination->label, strerror(errno), temporary);
	return true;
}
