/*
 * A cgroup's id is the inode number of its folder, and is also a file handle that leads back to the
 * folder.
 */
#include "target/cgroups.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"

#define FILEID_KERNFS 0xfe

struct cgroups {
	char *mount; /* or NULL */
	int mount_fd;
	GHashTable *paths; /* by id */
};

struct cgroups *cgroups_create(void)
{
	struct cgroups *cgroups = g_new0(struct cgroups, 1);
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *entry;

	while (mounts && !cgroups->mount && (entry = getmntent(mounts)))
		if (!strcmp(entry->mnt_type, "cgroup2"))
			cgroups->mount = g_strdup(entry->mnt_dir);
	if (mounts)
		endmntent(mounts);
	cgroups->mount_fd = cgroups->mount ? open(cgroups->mount, O_RDONLY | O_CLOEXEC) : -1;
	cgroups->paths = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return cgroups;
}

void cgroups_destroy(struct cgroups *cgroups)
{
	if (cgroups->mount_fd >= 0)
		close(cgroups->mount_fd);
	g_hash_table_unref(cgroups->paths);
	g_free(cgroups->mount);
	g_free(cgroups);
}

/* A cgroup's id is the inode number of its folder. */
static bool id_of(const char *folder, uint64_t *id)
{
	struct statfs filesystem;
	struct stat status;

	if (statfs(folder, &filesystem) || filesystem.f_type != CGROUP2_SUPER_MAGIC ||
	    stat(folder, &status) || !S_ISDIR(status.st_mode))
		return false;
	*id = status.st_ino;
	return true;
}

bool cgroups_find(const struct cgroups *cgroups, const char *path, uint64_t *id, GError **error)
{
	g_autofree char *folder =
		cgroups->mount ? g_build_filename(cgroups->mount, path, NULL) : NULL;

	if ((folder && id_of(folder, id)) || id_of(path, id))
		return true;
	if (!folder)
		return fail(error,
			    "cgroup v2 is not mounted; mount it (mount -t cgroup2 none FOLDER), "
			    "or choose processes with -p");
	return fail(error,
		    "there is no cgroup '%s' under %s; give the path that follows 0:: in "
		    "/proc/PID/cgroup",
		    path, cgroups->mount);
}

static char *look_up(const struct cgroups *cgroups, uint64_t id)
{
	g_autofree struct file_handle *handle = g_malloc(sizeof(*handle) + sizeof(id));
	g_autofree char *link = NULL, *folder = NULL;
	uint64_t found;
	int fd;

	*handle = (struct file_handle){ .handle_bytes = sizeof(id), .handle_type = FILEID_KERNFS };
	memcpy(handle->f_handle, &id, sizeof(id));
	fd = open_by_handle_at(cgroups->mount_fd, handle, O_PATH | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	link = g_strdup_printf("/proc/self/fd/%d", fd);
	folder = g_file_read_link(link, NULL);
	close(fd);
	if (!folder || !g_str_has_prefix(folder, cgroups->mount) || !id_of(folder, &found) ||
	    found != id)
		return NULL;
	return g_build_filename("/", folder + strlen(cgroups->mount), NULL);
}

const char *cgroups_path(struct cgroups *cgroups, uint64_t id)
{
	void *path;

	if (!cgroups->mount)
		return NULL;
	if (!g_hash_table_lookup_extended(cgroups->paths, GSIZE_TO_POINTER(id), NULL, &path)) {
		path = look_up(cgroups, id);
		g_hash_table_insert(cgroups->paths, GSIZE_TO_POINTER(id), path);
	}
	return path;
}

void cgroups_forget(struct cgroups *cgroups)
{
	g_hash_table_remove_all(cgroups->paths);
}
