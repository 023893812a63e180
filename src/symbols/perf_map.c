/* Reads the whole map into a tree of disjoint ranges whenever the file has changed. */
#include "symbols/perf_map.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "target/status.h"

#define MAX_MAP_BYTES (256 << 20)
#define SMALL_MAP_BYTES (64 << 10)
#define MAX_NAME_BYTES 4096
#define STAT_START_TIME_FIELD 22
#define CLOCK_SLACK_SECONDS 2

struct entry {
	uint64_t start;
	uint64_t end;
	const char *name;
};

struct perf_map {
	uint32_t inner_pid;
	time_t started; /* an older map was left by another process with the same id */
	struct stat loaded;
	int64_t next_load_us;
	GTree *entries; /* disjoint; NULL until there is a map */
	GStringChunk *names;
};

static time_t read_start_time(uint32_t pid)
{
	g_autofree char *text = status_read_file(pid, "stat");
	const char *field = text ? strrchr(text, ')') : NULL;
	struct timespec uptime;

	for (int number = 2; field && number < STAT_START_TIME_FIELD; number++)
		field = strchr(field + 1, ' ');
	if (!field || clock_gettime(CLOCK_BOOTTIME, &uptime))
		return 0;

	/*
	 * A time namespace shifts both clocks alike. A start that it moves to before the boot has
	 * wrapped around in unsigned nanoseconds, and gets its sign back here.
	 */
	int64_t start_ns = (int64_t)(strtoull(field, NULL, 10) * (NS_PER_S / sysconf(_SC_CLK_TCK)));

	return time(NULL) - uptime.tv_sec + start_ns / NS_PER_S;
}

struct perf_map *perf_map_create(uint32_t pid)
{
	struct perf_map *map = g_rc_box_new0(struct perf_map);

	map->inner_pid = status_inner_pid(pid);
	map->started = read_start_time(pid);
	return map;
}

struct perf_map *perf_map_ref(struct perf_map *map)
{
	return g_rc_box_acquire(map);
}

static void clear_map(void *data)
{
	struct perf_map *map = data;

	g_clear_pointer(&map->entries, g_tree_unref);
	g_clear_pointer(&map->names, g_string_chunk_free);
}

void perf_map_unref(struct perf_map *map)
{
	g_rc_box_release_full(map, clear_map);
}

/* Entries that overlap are equal, so a look-up finds any of them. */
static int compare_entries(const void *left, const void *right, void *context G_GNUC_UNUSED)
{
	const struct entry *a = left, *b = right;

	return (a->start >= b->end) - (b->start >= a->end);
}

/* "START SIZE NAME", in hexadecimal. Code that a later line overlaps has been thrown away. */
static bool add_line(struct perf_map *map, char *line)
{
	struct entry entry, *copy;
	char *size, *name;

	entry.start = g_ascii_strtoull(line, &size, 16);
	entry.end = entry.start + g_ascii_strtoull(size, &name, 16);
	if (size == line || *size != ' ' || name == size || *name != ' ' || entry.end < entry.start)
		return false;
	if (entry.end == entry.start || !name[1])
		return true;
	name[strnlen(name, MAX_NAME_BYTES)] = '\0';
	entry.name = g_string_chunk_insert_const(map->names, name + 1);
	while (g_tree_remove(map->entries, &entry))
		;
	copy = g_memdup2(&entry, sizeof(entry));
	g_tree_insert(map->entries, copy, copy);
	return true;
}

/* Whole, because the JVM writes its map anew each time. A last line still being written is left. */
static bool load(struct perf_map *map, int fd, size_t size_bytes)
{
	g_autofree char *text = size_bytes <= MAX_MAP_BYTES ? g_try_malloc(size_bytes) : NULL;
	ssize_t got = text ? pread(fd, text, size_bytes, 0) : -1;
	bool sound = true;
	char *end;

	if (got < 0)
		return false;
	if (!map->names)
		map->names = g_string_chunk_new(4096);
	g_clear_pointer(&map->entries, g_tree_unref);
	map->entries = g_tree_new_full(compare_entries, NULL, g_free, NULL);
	for (char *line = text; (end = memchr(line, '\n', text + got - line)); line = end + 1) {
		*end = '\0';
		sound &= !*line || add_line(map, line);
	}
	return sound;
}

static bool has_changed(const struct stat *a, const struct stat *b)
{
	return a->st_size != b->st_size || a->st_mtim.tv_sec != b->st_mtim.tv_sec ||
	       a->st_mtim.tv_nsec != b->st_mtim.tv_nsec;
}

void perf_map_refresh(struct perf_map *map, struct root *root, struct warnings *warnings)
{
	g_autofree char *name = g_strdup_printf("perf-%u.map", map->inner_pid);
	int64_t began_us = g_get_monotonic_time();
	struct stat status;
	int fd;

	if (began_us < map->next_load_us)
		return;
	fd = root_open_temporary(root, name);
	if (fd < 0)
		return;
	if (!fstat(fd, &status) && status.st_mtime + CLOCK_SLACK_SECONDS >= map->started &&
	    has_changed(&status, &map->loaded)) {
		map->loaded = status;
		if (!load(map, fd, status.st_size))
			warnings_add(warnings,
				     "/tmp/%s is corrupt or too large: some names are missing",
				     name);
		/* A large map that keeps growing may take only a fraction of our time. */
		if (status.st_size > SMALL_MAP_BYTES)
			map->next_load_us = began_us + (g_get_monotonic_time() - began_us) * 10;
	}
	close(fd);
}

const char *perf_map_find(const struct perf_map *map, uint64_t address)
{
	struct entry wanted = { address, address + 1, NULL };
	const struct entry *entry = map->entries ? g_tree_lookup(map->entries, &wanted) : NULL;

	return entry ? entry->name : NULL;
}
