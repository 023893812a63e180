/*
 * /proc/PID/cgroup gives the process's path in each hierarchy, and mountinfo says where that is
 * mounted. A container's mount may show only a subtree, so its root is taken off the path. The
 * limits are then read from the process's own folder up to the mount point.
 */
#include "target/memory_limit.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define MOUNT_ROOT_FIELD 3
#define MOUNT_POINT_FIELD 4

static const struct hierarchy {
	const char *cgroup_line; /* a regular expression, which captures the path */
	const char *mount_line;	 /* a regular expression */
	const char *limit_files[2];
	const char *usage_file;
	/* The rest are keys in memory.stat. */
	const char *page_cache_keys[2];
	const char *inherited_limit_key; /* it covers ancestors that the mount hides; or NULL */
} hierarchies[] = {
	{ "^\\d+:(?:[^:\\n]*,)?memory(?:,[^:\\n]*)?:(.*)$",
	  " - cgroup \\S+ (\\S*,)?memory(,|$)",
	  { "memory.limit_in_bytes", "memory.memsw.limit_in_bytes" },
	  "memory.usage_in_bytes",
	  { "total_active_file", "total_inactive_file" },
	  "hierarchical_memory_limit" },
	/* Above memory.high a process is not killed, but it is throttled almost to a halt. */
	{ "^0::(.*)$",
	  " - cgroup2 ",
	  { "memory.max", "memory.high" },
	  "memory.current",
	  { "active_file", "inactive_file" },
	  NULL },
};

/* The caller frees it. A file that is absent reads as empty. */
static char *read_text(const char *folder, const char *name)
{
	g_autofree char *path = g_build_filename(folder, name, NULL);
	char *text;

	return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

/* What the expression's first group captures in any line, to be freed; or NULL. */
static char *capture_in_lines(const char *pattern, const char *text)
{
	g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

/* The word "max", for no limit, gives `otherwise` too. */
static uint64_t read_number(const char *folder, const char *name, uint64_t otherwise)
{
	g_autofree char *text = read_text(folder, name);

	return g_ascii_isdigit(*text) ? g_ascii_strtoull(text, NULL, 10) : otherwise;
}

static uint64_t find_statistic(const char *statistics, const char *key, uint64_t otherwise)
{
	g_autofree char *pattern = key ? g_strdup_printf("^%s (\\d+)$", key) : NULL;
	g_autofree char *digits = key ? capture_in_lines(pattern, statistics) : NULL;

	return digits ? g_ascii_strtoull(digits, NULL, 10) : otherwise;
}

static void apply_cgroup(struct memory_limit *least, const struct hierarchy *hierarchy,
			 const char *folder)
{
	g_autofree char *statistics = read_text(folder, "memory.stat");
	uint64_t limit_bytes =
		find_statistic(statistics, hierarchy->inherited_limit_key, UINT64_MAX);
	uint64_t used_bytes = read_number(folder, hierarchy->usage_file, 0);

	for (size_t i = 0; i < G_N_ELEMENTS(hierarchy->limit_files); i++) {
		uint64_t bytes = read_number(folder, hierarchy->limit_files[i], UINT64_MAX);

		limit_bytes = MIN(limit_bytes, bytes);
	}
	/* The kernel drops the page cache before it kills. */
	for (size_t i = 0; i < G_N_ELEMENTS(hierarchy->page_cache_keys); i++) {
		uint64_t bytes = find_statistic(statistics, hierarchy->page_cache_keys[i], 0);

		used_bytes -= MIN(used_bytes, bytes);
	}
	used_bytes = MIN(used_bytes, limit_bytes);
	least->limit_bytes = MIN(least->limit_bytes, limit_bytes);
	least->available_bytes = MIN(least->available_bytes, limit_bytes - used_bytes);
}

/* `line` is one of mountinfo, and `path` is the process's cgroup in that mount's hierarchy. */
static void apply_mount(struct memory_limit *least, const struct hierarchy *hierarchy,
			const char *line, const char *path)
{
	g_auto(GStrv) fields = g_strsplit(line, " ", 0);

	if (g_strv_length(fields) <= MOUNT_POINT_FIELD)
		return;

	/* The kernel writes spaces and backslashes in these as octal escapes. */
	g_autofree char *root = g_strcompress(fields[MOUNT_ROOT_FIELD]);
	g_autofree char *mount_point = g_strcompress(fields[MOUNT_POINT_FIELD]);
	size_t root_length = !strcmp(root, "/") ? 0 : strlen(root);

	if (!g_str_has_prefix(path, root) || (path[root_length] && path[root_length] != '/'))
		return;

	g_autofree char *below_root = g_strdup(path + root_length);

	for (char *end = strchr(below_root, '\0'); end; end = strrchr(below_root, '/')) {
		*end = '\0';

		g_autofree char *folder = g_build_filename(mount_point, below_root, NULL);

		apply_cgroup(least, hierarchy, folder);
	}
}

struct memory_limit memory_limit_read(const char *proc_folder)
{
	struct memory_limit least = { UINT64_MAX, UINT64_MAX };
	g_autofree char *cgroups = read_text(proc_folder, "cgroup");
	g_autofree char *mounts = read_text(proc_folder, "mountinfo");
	g_auto(GStrv) lines = g_strsplit(mounts, "\n", 0);

	for (size_t i = 0; i < G_N_ELEMENTS(hierarchies); i++) {
		const struct hierarchy *hierarchy = &hierarchies[i];
		g_autofree char *path = capture_in_lines(hierarchy->cgroup_line, cgroups);
		g_autoptr(GRegex) mount = g_regex_new(hierarchy->mount_line, G_REGEX_RAW, 0, NULL);

		for (char **line = lines; path && *line; line++)
			if (g_regex_match(mount, *line, 0, NULL))
				apply_mount(&least, hierarchy, *line, path);
	}
	return least;
}
