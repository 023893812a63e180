#include "store/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

int draft_create(struct draft *draft, const char *target)
{
	g_autofree char *folder = g_path_get_dirname(target);
	g_autofree char *path = g_build_filename(folder, ".lockprof-XXXXXX", NULL);
	struct stat old;
	bool replaces = !stat(target, &old);

	draft->fd = g_mkstemp_full(path, O_WRONLY | O_CLOEXEC, replaces ? 0600 : 0666);
	if (draft->fd < 0)
		return errno;
	draft->path = g_steal_pointer(&path);
	/* Only root can give a file away, and some file systems have no owners or modes. */
	if (replaces) {
		G_GNUC_UNUSED int ignored = fchown(draft->fd, old.st_uid, old.st_gid);

		fchmod(draft->fd, old.st_mode & 0777);
	}
	return 0;
}

int draft_try(const char *target)
{
	struct draft draft = { .fd = -1 };
	int number = draft_create(&draft, target);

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
