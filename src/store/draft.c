/*
 * Creates a temporary file in the target's folder, and gives it its owner and mode before anything
 * is written.
 */
#include "store/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_id(const char *variable, guint64 *id)
{
	const char *text = g_getenv(variable);

	return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, id, NULL);
}

/*
 * The change of owner goes through the descriptor of a file that we have just created, so no link
 * can lead it to another file. Where it fails, as on a file system without owners, the file stays
 * root's.
 */
static void give_to_sudo_user(int fd)
{
	guint64 uid, gid;

	if (!geteuid() && read_id("SUDO_UID", &uid) && read_id("SUDO_GID", &gid)) {
		G_GNUC_UNUSED int ignored = fchown(fd, uid, gid);
	}
}

int draft_create(struct draft *draft, const char *target, enum draft_access access)
{
	g_autofree char *folder = g_path_get_dirname(target);
	g_autofree char *path = g_build_filename(folder, ".lockprof-XXXXXX", NULL);
	struct stat old;
	bool replaces = !stat(target, &old);

	draft->fd = g_mkstemp_full(path, O_WRONLY | O_CLOEXEC,
				   replaces || access == DRAFT_PRIVATE ? 0600 : 0666);
	if (draft->fd < 0)
		return errno;
	draft->path = g_steal_pointer(&path);
	if (access == DRAFT_PRIVATE) {
		give_to_sudo_user(draft->fd);
	} else if (replaces) {
		/* Only root can give a file away, and some file systems have no owners or modes. */
		G_GNUC_UNUSED int ignored = fchown(draft->fd, old.st_uid, old.st_gid);

		fchmod(draft->fd, old.st_mode & 0777);
	}
	return 0;
}

int draft_try(const char *target)
{
	struct draft draft = { .fd = -1 };
	int number = draft_create(&draft, target, DRAFT_ORDINARY);

	if (!number && write(draft.fd, "", 1) < 0)
		number = errno;
	draft_discard(&draft);
	return number;
}

void draft_discard(struct draft *draft)
{
	if (draft->fd >= 0)
		close(draft->fd);
	draft->fd = -1;
	if (draft->path)
		unlink(draft->path);
	g_clear_pointer(&draft->path, g_free);
}
