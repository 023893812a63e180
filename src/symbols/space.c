/*
 * Keeps a process's executable memory as a sorted list of regions. It is filled from
 * /proc/PID/maps, and each later mapping replaces what it overlaps.
 */
#include "symbols/space.h"

#include <stdlib.h>
#include <sys/sysmacros.h>

#include "base/each.h"
#include "base/patterns.h"
#include "symbols/modules.h"
#include "symbols/perf_map.h"
#include "symbols/sorted.h"
#include "symbols/symtab.h"
#include "target/peek.h"
#include "target/remote.h"

static void find_live_thread(struct space *space)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/task", space->pid);
	struct root *root = root_of_thread(space->symbols->roots, space->pid);
	g_autoptr(GDir) threads = root ? NULL : g_dir_open(path, 0, NULL);
	uint32_t tid = space->pid;
	const char *name;

	while (!root && threads && (name = g_dir_read_name(threads))) {
		tid = strtoul(name, NULL, 10);
		root = root_of_thread(space->symbols->roots, tid);
	}
	if (!root)
		return;
	root_unref(space->root);
	space->root = root;
	space->tid = tid;
}

struct space *space_create(struct symbols *symbols, uint32_t pid)
{
	struct space *space = g_new0(struct space, 1);

	space->symbols = symbols;
	space->pid = space->tid = pid;
	space->regions = g_array_new(FALSE, FALSE, sizeof(struct region));
	space->modules = g_ptr_array_new_with_free_func((GDestroyNotify)modules_unref);
	space->perf_map = perf_map_create(pid);
	find_live_thread(space);
	return space;
}

/* The process may be gone by now, and then its predecessor's root is the best that is known. */
static struct space *create_successor(const struct space *former, uint32_t pid)
{
	struct space *space = space_create(former->symbols, pid);

	if (!space->root)
		space->root = root_ref(former->root);
	return space;
}

struct space *space_exec(const struct space *former)
{
	return create_successor(former, former->pid);
}

static bool is_mapped(const struct space *space, const struct module *module)
{
	for (guint i = 0; i < space->regions->len; i++)
		if (g_array_index(space->regions, struct region, i).module == module)
			return true;
	return false;
}

struct space *space_fork(const struct space *parent, uint32_t pid)
{
	struct space *space = create_successor(parent, pid);

	if (pid == parent->pid) {
		perf_map_unref(space->perf_map);
		space->perf_map = perf_map_ref(parent->perf_map);
	}
	g_array_append_vals(space->regions, parent->regions->data, parent->regions->len);
	/* Not the files that were replaced: a program that reloads code would pile them up. */
	for (guint i = 0; i < parent->modules->len; i++)
		if (is_mapped(parent, parent->modules->pdata[i]))
			g_ptr_array_add(space->modules, modules_ref(parent->modules->pdata[i]));
	return space;
}

void space_destroy(struct space *space)
{
	if (!space)
		return;
	g_datalist_clear(&space->notes);
	g_clear_pointer(&space->tail_calls, g_hash_table_unref);
	perf_map_unref(space->perf_map);
	g_array_unref(space->regions);
	g_ptr_array_unref(space->modules);
	root_unref(space->root);
	g_free(space);
}

/* Reads a number and steps over the character after it. */
static uint64_t next_number(char **text, int base)
{
	uint64_t number = g_ascii_strtoull(*text, text, base);

	*text += !!**text;
	return number;
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE PATH". Returns whether it is executable. */
static bool parse_mapping(char *line, struct mapping *mapping)
{
	unsigned int major;
	bool is_code;

	mapping->start = next_number(&line, 16);
	mapping->end = next_number(&line, 16);
	if (strnlen(line, 5) < 5)
		return false;
	is_code = line[2] == 'x';
	line += 5;
	mapping->file_offset = next_number(&line, 16);
	major = next_number(&line, 16);
	mapping->device = makedev(major, next_number(&line, 16));
	mapping->inode = next_number(&line, 10);
	mapping->path = line + strspn(line, " ");
	return is_code;
}

/* Shared and huge anonymous memory has an inode all the same. */
static bool is_anonymous(const struct mapping *mapping)
{
	return !mapping->inode || mapping->path[0] != '/' ||
	       g_str_has_prefix(mapping->path, "/dev/zero") ||
	       g_str_has_prefix(mapping->path, "/anon_hugepage") ||
	       g_str_has_prefix(mapping->path, "/SYSV");
}

/*
 * To have huge pages, a program may move its code onto anonymous memory at the same address. So
 * what lies where the last file has its code is that code. `head` is the mapping of that file's
 * start.
 */
static void restore_moved_code(struct space *space, struct mapping *mapping,
			       const struct mapping *head)
{
	struct module *module = modules_open(space->symbols, space->root, space->tid, head);
	uint64_t offset = mapping->start - head->start, address = module_address(module, offset);

	if (module_file_offset(module, address) == offset && offset)
		*mapping = (struct mapping){ mapping->start, mapping->end, offset,
					     head->device,   head->inode,  head->path };
	modules_unref(module);
}

bool space_load(struct space *space)
{
	g_autofree char *text = NULL;
	struct mapping head = { 0 };
	char *rest, *line;
	uint64_t end = 0;
	bool any;

	find_live_thread(space);
	rest = text = peek_maps(space->tid);
	any = text && *text;
	space->is_overdue = !any && peek_is_stuck(space->tid);
	if (space->is_overdue)
		warnings_add(space->symbols->warnings,
			     "the mappings of process %u could not be read in time (its mmap_lock "
			     "may be held): its stacks have no names until they can",
			     space->pid);
	while ((line = strsep(&rest, "\n"))) {
		struct mapping mapping = { 0 };
		bool is_code = parse_mapping(line, &mapping);

		if (!is_anonymous(&mapping) && !mapping.file_offset)
			head = mapping;
		else if (is_code && is_anonymous(&mapping) && head.inode && mapping.start == end)
			restore_moved_code(space, &mapping, &head);
		if (is_code)
			space_map(space, &mapping);
		end = mapping.end;
	}
	return any;
}

bool space_catch_up(struct space *space)
{
	return space->is_overdue && space_load(space);
}

/* The space keeps the reference. */
static struct module *open_module(struct space *space, const struct mapping *mapping)
{
	struct module *module;

	/* A 32-bit process has another vDSO than ours. */
	if (!strcmp(mapping->path, "[vdso]") && mapping->start > UINT32_MAX)
		module = modules_open_vdso(space->symbols);
	else if (is_anonymous(mapping))
		return NULL;
	else
		module = modules_open(space->symbols, space->root, space->tid, mapping);

	/* Some JIT compilers map their code twice, through a file in memory. */
	if (g_str_has_prefix(mapping->path, "/memfd:") && !module_image(module)) {
		modules_unref(module);
		return NULL;
	}
	if (g_ptr_array_find(space->modules, module, NULL)) {
		modules_unref(module);
	} else {
		if (!space->modules->len)
			modules_find_link(module, space->root, space->pid);
		g_ptr_array_add(space->modules, module);
		g_clear_pointer(&space->tail_calls, g_hash_table_unref);
	}
	return module;
}

static bool is_same_code(const struct region *a, const struct region *b)
{
	return a->module == b->module &&
	       (!a->module || a->start - a->file_offset == b->start - b->file_offset);
}

/* As in restore_moved_code(). A library's addresses may be used again, but never the program's. */
static bool is_moved_code(const struct space *space, const struct mapping *mapping)
{
	const struct region *region = sorted_find(space->regions, mapping->start);

	return is_anonymous(mapping) && region && region->module &&
	       region->module == space->modules->pdata[0] && mapping->end <= region->end;
}

bool space_map(struct space *space, const struct mapping *mapping)
{
	struct region new = { mapping->start, mapping->end, mapping->file_offset, NULL };
	GArray *regions = space->regions;
	bool replaced = false;
	guint at;

	/* The kernel steps through a probed instruction in a page of its own. */
	if (new.start >= new.end || !strcmp(mapping->path, "[uprobes]") ||
	    is_moved_code(space, mapping))
		return false;
	new.module = open_module(space, mapping);
	at = sorted_count_up_to(regions, new.start) - !!sorted_find(regions, new.start);
	while (at < regions->len && g_array_index(regions, struct region, at).start < new.end) {
		struct region old = g_array_index(regions, struct region, at);
		struct region below = { old.start, new.start, old.file_offset, old.module };
		struct region above = { new.end, old.end, old.file_offset + new.end - old.start,
					old.module };

		replaced |= !is_same_code(&old, &new);
		g_array_remove_index(regions, at);
		if (above.start < above.end)
			g_array_insert_val(regions, at, above);
		if (below.start < below.end)
			g_array_insert_val(regions, at++, below);
	}
	g_array_insert_val(regions, at, new);
	return replaced;
}

bool space_has_file_under(const struct space *space, const struct mapping *mapping)
{
	for (guint at = sorted_count_up_to(space->regions, mapping->end - 1); at--;) {
		const struct region *region = &g_array_index(space->regions, struct region, at);

		if (region->end <= mapping->start)
			break;
		if (region->module)
			return true;
	}
	return false;
}

struct module *space_next_exporter(const struct space *space, const char *patterns,
				   const char *name, guint *index, struct range *symbol)
{
	while (*index < space->modules->len) {
		bool is_program = !*index;
		struct module *module = space->modules->pdata[(*index)++];

		if ((is_program || patterns_match(patterns, module->name)) &&
		    module_is_intact(module) && symtab_find_export(module, name, symbol))
			return module;
	}
	return NULL;
}

/* Two files may have one name, but a frame points to its own module's copy of it. */
struct module *space_module_of(const struct space *space, const struct frame *frame)
{
	FOR_EACH_POINTER (struct module, module, space->modules)
		if (module->name == frame->module)
			return module;
	return NULL;
}

struct module *space_program(const struct space *space)
{
	struct module *module = space->modules->len ? space->modules->pdata[0] : NULL;

	return module && module_is_intact(module) ? module : NULL;
}

bool space_has_code(const struct space *space)
{
	return space->regions->len;
}

bool space_has_code_at(const struct space *space, uint64_t address)
{
	return sorted_find(space->regions, address);
}

struct code_address space_locate(struct space *space, uint64_t frame)
{
	struct code_address place = { .address = frame & ~FRAME_EXACT,
				      .exact = frame & FRAME_EXACT };
	const struct region *region = sorted_find(space->regions, place.address);

	if (region && region->module) {
		place.module = region->module;
		place.address = module_address(region->module,
					       place.address - region->start + region->file_offset);
	}
	return place;
}

uint32_t space_pid(const struct space *space)
{
	return space->pid;
}

struct remote *space_open_memory(const struct space *space)
{
	return remote_create(space->tid);
}

void space_renew_memory(const struct space *space, struct remote *memory)
{
	remote_renew(memory, space->tid);
}

void space_warn_of_gap(struct space *space, enum gap gap, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	warnings_add_formatted(space->symbols->warnings, gap, format, arguments);
	va_end(arguments);
}

uint32_t space_count_modules(const struct space *space)
{
	return space->modules->len;
}

GData **space_notes(struct space *space)
{
	return &space->notes;
}
