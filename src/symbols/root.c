/*
 * A path is resolved with openat2() inside the target's root, to an O_PATH descriptor, which opens
 * nothing. Only if that is a plain file is it opened for reading.
 */
#include "symbols/root.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_FILE_BYTES (16LL << 30)

struct root {
	GPtrArray *known;
	unsigned int references;
	int fd;
	int tmp_fd; /* held too: a container's mounts come apart when its last process exits */
	struct statx identity;
};

static int open_path_in(int directory_fd, const char *path)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};

	return syscall(SYS_openat2, directory_fd, path, &how, sizeof(how));
}

static bool is_same_directory(const struct statx *a, const struct statx *b)
{
	return a->stx_mnt_id == b->stx_mnt_id && a->stx_ino == b->stx_ino &&
	       a->stx_dev_major == b->stx_dev_major && a->stx_dev_minor == b->stx_dev_minor;
}

/* A container mounts its own /tmp some time after it has got its root. */
static void follow_tmp(struct root *root)
{
	int fd = open_path_in(root->fd, "/tmp");

	if (fd < 0)
		return;
	if (root->tmp_fd >= 0)
		close(root->tmp_fd);
	root->tmp_fd = fd;
}

struct root *root_of_thread(GPtrArray *known, uint32_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/root", tid);
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statx identity = { 0 };
	struct root *root;

	if (fd < 0)
		return NULL;
	statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &identity);
	for (guint i = 0; i < known->len; i++) {
		root = known->pdata[i];
		if (is_same_directory(&root->identity, &identity)) {
			follow_tmp(root);
			close(fd);
			return root_ref(root);
		}
	}
	root = g_new(struct root, 1);
	*root = (struct root){ known, 1, fd, open_path_in(fd, "/tmp"), identity };
	g_ptr_array_add(known, root);
	return root;
}

struct root *root_ref(struct root *root)
{
	if (root)
		root->references++;
	return root;
}

void root_unref(struct root *root)
{
	if (!root || --root->references)
		return;
	g_ptr_array_remove_fast(root->known, root);
	if (root->tmp_fd >= 0)
		close(root->tmp_fd);
	close(root->fd);
	g_free(root);
}

static bool is_plain_file(int fd)
{
	struct statfs system;
	struct stat status;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode) || status.st_size <= 0 ||
	    status.st_size > MAX_FILE_BYTES)
		return false;
	/* The kernel's own files pass for regular, yet reading one may block or act on a device. */
	return !fstatfs(fd, &system) && system.f_type != PROC_SUPER_MAGIC &&
	       system.f_type != SYSFS_MAGIC && system.f_type != DEBUGFS_MAGIC;
}

int root_reopen(int path_fd)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", path_fd);
	int fd = -1;

	if (path_fd < 0)
		return -1;
	/* Without O_NONBLOCK, the open would wait for whoever has a lease on the file. */
	if (is_plain_file(path_fd))
		fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	close(path_fd);
	return fd;
}

int root_open(const struct root *root, const char *path)
{
	return root_reopen(root ? open_path_in(root->fd, path) : open(path, O_PATH | O_CLOEXEC));
}

int root_open_temporary(const struct root *root, const char *name)
{
	if (!root || root->tmp_fd < 0)
		return -1;
	return root_reopen(openat(root->tmp_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
}
