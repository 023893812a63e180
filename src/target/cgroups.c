/*
 * A cgroup's id is the inode number of its folder, and is also a file handle that leads back to the
 * folder.
 */
#include "target/cgroups.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/each.h"
#include "base/error.h"
#include "base/ids.h"
#include "base/nearest.h"
#include "target/status.h"

#define FILEID_KERNFS 0xfe
/* The kubelet keeps a folder here for each pod, called NAMESPACE_NAME_UID. */
#define POD_LOGS "/var/log/pods"
#define MOST_LISTED 8

struct cgroups {
	char *mount; /* or NULL */
	int mount_fd;
	GHashTable *paths; /* by id */
	GHashTable *pods;  /* by path: a name, or NULL */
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
	cgroups->pods = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	return cgroups;
}

void cgroups_destroy(struct cgroups *cgroups)
{
	if (cgroups->mount_fd >= 0)
		close(cgroups->mount_fd);
	g_hash_table_unref(cgroups->paths);
	g_hash_table_unref(cgroups->pods);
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

static char *find_pod(const char *uid)
{
	g_autoptr(GDir) folder = *uid ? g_dir_open(POD_LOGS, 0, NULL) : NULL;
	const char *name;

	while (folder && (name = g_dir_read_name(folder))) {
		g_auto(GStrv) parts = g_strsplit(name, "_", 3);

		if (g_strv_length(parts) == 3 && !strcmp(parts[2], uid))
			return g_strconcat(parts[0], "/", parts[1], NULL);
	}
	return NULL;
}

const char *cgroups_pod(struct cgroups *cgroups, const char *path)
{
	void *name = NULL;

	if (path && !g_hash_table_lookup_extended(cgroups->pods, path, NULL, &name)) {
		name = find_pod(service_of(path, NULL).pod);
		g_hash_table_insert(cgroups->pods, g_strdup(path), name);
	}
	return name;
}

struct service cgroups_service_of_process(struct cgroups *cgroups, uint32_t pid)
{
	g_autofree char *text = status_read_file(pid, "cgroup");
	char *path = text ? strstr(text, "0::/") : NULL;

	path = path ? g_strchomp(path + strlen("0::")) : NULL;
	return service_of(path, cgroups_pod(cgroups, path));
}

/* Returns the paths of a cgroup and of all that are nested in it, each before its own. */
static GPtrArray *list_tree(const struct cgroups *cgroups, const char *top)
{
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

	g_ptr_array_add(paths, g_strdup(top));
	for (guint i = 0; i < paths->len; i++) {
		g_autofree char *folder = g_build_filename(cgroups->mount, paths->pdata[i], NULL);
		DIR *listing = opendir(folder);
		const struct dirent *entry;

		while (listing && (entry = readdir(listing)))
			if (entry->d_type == DT_DIR && *entry->d_name != '.')
				g_ptr_array_add(paths, g_build_filename(paths->pdata[i],
									entry->d_name, NULL));
		if (listing)
			closedir(listing);
	}
	return paths;
}

static bool is_called(struct cgroups *cgroups, const char *path, const char *name)
{
	return service_is_called(path, cgroups_pod(cgroups, path), name);
}

static bool refuse_unknown(struct cgroups *cgroups, const GPtrArray *paths, const char *name,
			   GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *nearest = NULL;

	FOR_EACH_POINTER (const char, path, paths) {
		struct service service = service_of(path, cgroups_pod(cgroups, path));
		const char *slash = strchr(service.pod, '/');

		if (g_str_has_suffix(service.unit, ".service") && !strchr(name, '.'))
			*strrchr(service.unit, '.') = 0;
		g_ptr_array_add(names, g_strdup(*name == '/' ? path : service.unit));
		g_ptr_array_add(names, g_strdup(service.container));
		g_ptr_array_add(names,
				g_strdup(slash && !strchr(name, '/') ? slash + 1 : service.pod));
	}
	nearest = nearest_names(name, names);
	if (nearest)
		return fail(
			error,
			"there is no cgroup '%s', nor such a unit, container or pod; did you mean %s?",
			name, nearest);
	return fail(
		error,
		"there is no cgroup '%s' under %s; give a running unit, a container's id, a pod's "
		"name, or the path that follows 0:: in /proc/PID/cgroup",
		name, cgroups->mount);
}

static bool find_service(struct cgroups *cgroups, const char *name, uint64_t *id, GError **error)
{
	g_autoptr(GPtrArray) paths = list_tree(cgroups, "/");
	g_autoptr(GString) list = g_string_new(NULL);
	g_autofree char *folder = NULL;
	guint count = 0;

	FOR_EACH_POINTER (const char, path, paths) {
		g_autofree char *parent = g_path_get_dirname(path);

		if (is_called(cgroups, path, name) && !is_called(cgroups, parent, name) &&
		    count++ < MOST_LISTED)
			g_string_append_printf(list, "%s%s", list->len ? ", " : "", path);
	}
	if (count > 1)
		return fail(error, "'%s' fits %u cgroups: %s%s; give -G one of these paths", name,
			    count, list->str, count > MOST_LISTED ? " and more" : "");
	folder = g_build_filename(cgroups->mount, list->str, NULL);
	return (count && id_of(folder, id)) || refuse_unknown(cgroups, paths, name, error);
}

bool cgroups_find(struct cgroups *cgroups, const char *name, uint64_t *id, GError **error)
{
	g_autofree char *folder =
		cgroups->mount ? g_build_filename(cgroups->mount, name, NULL) : NULL;

	if ((folder && id_of(folder, id)) || id_of(name, id))
		return true;
	if (!folder)
		return fail(error,
			    "cgroup v2 is not mounted; mount it (mount -t cgroup2 none FOLDER), "
			    "or choose processes with -p");
	return find_service(cgroups, name, id, error);
}

bool cgroups_is_populated(struct cgroups *cgroups, uint64_t id)
{
	const char *path = cgroups_path(cgroups, id);
	g_autofree char *folder = path ? g_build_filename(cgroups->mount, path, NULL) : NULL;
	g_autofree char *file = path ? g_build_filename(folder, "cgroup.events", NULL) : NULL;
	g_autofree char *events = NULL;
	uint64_t found;

	/* The root has no such file. */
	return path && id_of(folder, &found) && found == id &&
	       (!g_file_get_contents(file, &events, NULL, NULL) || strstr(events, "populated 1"));
}

GArray *cgroups_list_processes(struct cgroups *cgroups, uint64_t id)
{
	const char *top = cgroups_path(cgroups, id);
	g_autoptr(GPtrArray) paths = top ? list_tree(cgroups, top) : g_ptr_array_new();
	GArray *pids = ids_create();

	FOR_EACH_POINTER (const char, path, paths) {
		g_autofree char *file =
			g_build_filename(cgroups->mount, path, "cgroup.procs", NULL);
		g_autofree char *text = NULL;
		char *at, *end;

		if (!g_file_get_contents(file, &text, NULL, NULL))
			continue;
		for (at = text;; at = end) {
			uint32_t pid = strtoul(at, &end, 10);

			if (end == at)
				break;
			if (pid && pid != (uint32_t)getpid())
				g_array_append_val(pids, pid);
		}
	}
	return pids;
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
	g_hash_table_remove_all(cgroups->pods);
}
