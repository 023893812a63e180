/*
 * A function that has been compiled has its name and position in its ScopeInfo. Before that, the
 * SharedFunctionInfo has the name, and its UncompiledData has the rest. A position counts UTF-16
 * units. V8 seldom has a table of a script's lines, so they are counted here from its source.
 */
#include "runtimes/node/v8_names.h"

#include "base/hash.h"

#define MODULE "[javascript]"
#define WORD 8

#define SHARED_DATA 8
#define UNCOMPILED_INFERRED_NAME 8
#define UNCOMPILED_START 16
#define DEBUG_INFO_SCRIPT 24
#define SCRIPT_SOURCE 8
#define SCRIPT_NAME 16
#define SCRIPT_LINE_OFFSET 24
#define SCRIPT_ID 64

/* These are indexes in a ScopeInfo. The position is there only if the variables begin after it. */
#define SCOPE_LOCAL_COUNT 2
#define SCOPE_POSITION 3
/* From this many locals, one hash table stands for all their names. */
#define SCOPE_MOST_LISTED_NAMES 75

#define NO_POSITION (-1)
#define BLOCK_UNITS 8192
#define MOST_POSITION (64 << 20)
/* Each cache is emptied when it is this full. */
#define MOST_FUNCTIONS 20000
#define MOST_SCRIPTS 4096
#define MOST_LINES 2000000

struct function {
	char *name;
	char *file;
	uint32_t line;
};

/* A script is read only as far as some function has needed. */
struct lines {
	GArray *ends; /* of uint32_t: the position of each newline */
	uint32_t read_units;
};

struct v8_names {
	GHashTable *functions;
	GHashTable *scripts; /* of struct lines */
	uint64_t line_count;
};

/* What V8 says of a function. The names are values, and need not be strings. */
struct origin {
	uint64_t name;
	uint64_t inferred_name; /* from what it was assigned to */
	int32_t position;
};

static void function_destroy(void *data)
{
	struct function *function = data;

	g_free(function->name);
	g_free(function->file);
	g_free(function);
}

static void lines_destroy(void *data)
{
	g_array_unref(((struct lines *)data)->ends);
	g_free(data);
}

struct v8_names *v8_names_create(void)
{
	struct v8_names *names = g_new0(struct v8_names, 1);

	names->functions = g_hash_table_new_full(NULL, NULL, NULL, function_destroy);
	names->scripts = g_hash_table_new_full(NULL, NULL, NULL, lines_destroy);
	return names;
}

void v8_names_destroy(struct v8_names *names)
{
	g_hash_table_unref(names->functions);
	g_hash_table_unref(names->scripts);
	g_free(names);
}

static uint64_t scope_slot(struct v8_heap heap, uint64_t scope, uint64_t index)
{
	return v8_field(heap, scope, (index + 1) * WORD);
}

/*
 * After the names and the details of the locals come the function's name and its slot. Then comes
 * the inferred name, which a whole script lacks, and in older versions the position.
 */
static struct origin origin_in_scope(struct v8_heap heap, uint64_t scope)
{
	uint64_t first = heap.constants->scope_first_variable;
	uint64_t locals = (uint32_t)v8_integer(scope_slot(heap, scope, SCOPE_LOCAL_COUNT));
	uint64_t at = first + (locals < SCOPE_MOST_LISTED_NAMES ? locals : 1) + locals;
	struct origin origin = { .name = scope_slot(heap, scope, at),
				 .inferred_name = scope_slot(heap, scope, at + 2) };
	uint64_t position_at = at + 2 + !v8_is_integer(origin.inferred_name);
	uint64_t position =
		scope_slot(heap, scope, first > SCOPE_POSITION ? SCOPE_POSITION : position_at);

	origin.position = v8_is_integer(position) ? v8_integer(position) : NO_POSITION;
	return origin;
}

static struct origin find_origin(struct v8_heap heap, uint64_t shared, uint64_t name)
{
	uint64_t data = v8_field(heap, shared, SHARED_DATA);
	uint64_t inferred_name = v8_field(heap, data, UNCOMPILED_INFERRED_NAME);

	if (v8_type(heap, name) == heap.constants->scope_type)
		return origin_in_scope(heap, name);
	if (!v8_is_string(heap, inferred_name))
		return (struct origin){ .name = name, .position = NO_POSITION };
	return (struct origin){ name, inferred_name, v8_field(heap, data, UNCOMPILED_START) };
}

static struct lines *lines_of(struct v8_names *names, struct v8_heap heap, uint64_t script)
{
	void *key =
		GSIZE_TO_POINTER(hash_mix(hash_mix(1, script), v8_field(heap, script, SCRIPT_ID)));
	struct lines *lines;

	if (names->line_count >= MOST_LINES || g_hash_table_size(names->scripts) >= MOST_SCRIPTS) {
		g_hash_table_remove_all(names->scripts);
		names->line_count = 0;
	}
	lines = g_hash_table_lookup(names->scripts, key);
	if (!lines) {
		lines = g_new0(struct lines, 1);
		lines->ends = g_array_new(false, false, sizeof(uint32_t));
		g_hash_table_insert(names->scripts, key, lines);
	}
	return lines;
}

static bool read_lines(struct v8_names *names, struct v8_heap heap, uint64_t source,
		       struct lines *lines, uint32_t position)
{
	while (lines->read_units < position) {
		uint32_t count = MIN(BLOCK_UNITS, position - lines->read_units);
		gunichar2 units[BLOCK_UNITS];

		if (names->line_count >= 2 * MOST_LINES ||
		    !v8_string_read(heap, source, lines->read_units, count, units))
			return false;
		for (uint32_t i = 0; i < count; i++, lines->read_units++) {
			if (units[i] != '\n')
				continue;
			g_array_append_val(lines->ends, lines->read_units);
			names->line_count++;
		}
	}
	return true;
}

/* Returns 0 if the line is unknown. */
static uint32_t find_line(struct v8_names *names, struct v8_heap heap, uint64_t script,
			  int32_t position)
{
	struct lines *lines = lines_of(names, heap, script);
	int64_t offset = v8_integer(v8_field(heap, script, SCRIPT_LINE_OFFSET));
	uint32_t low = 0;

	if (position < 0 || position > MOST_POSITION ||
	    !read_lines(names, heap, v8_field(heap, script, SCRIPT_SOURCE), lines, position))
		return 0;
	for (uint32_t high = lines->ends->len; low < high;) {
		uint32_t middle = (low + high) / 2;

		if (g_array_index(lines->ends, uint32_t, middle) < (uint32_t)position)
			low = middle + 1;
		else
			high = middle;
	}
	return MAX(offset + low + 1, 0);
}

/* Before V8 12, a debugger or a coverage tool puts a DebugInfo in the script's place. */
static uint64_t find_script(struct v8_heap heap, uint64_t shared)
{
	uint64_t script = v8_field(heap, shared, heap.constants->shared_script);

	if (v8_type(heap, script) == heap.constants->debug_info_type)
		script = v8_field(heap, script, DEBUG_INFO_SCRIPT);
	return v8_type(heap, script) == heap.constants->script_type ? script : 0;
}

/* An ES module is named by its URL. */
static char *find_file(struct v8_heap heap, uint64_t script)
{
	g_autofree char *name = v8_text(heap, v8_field(heap, script, SCRIPT_NAME));
	char *path = name && g_str_has_prefix(name, "file:///")
			     ? g_filename_from_uri(name, NULL, NULL)
			     : NULL;

	return path ?: g_strdup(name ?: "[eval]");
}

/* Many callbacks have no name, and rows are told apart by their functions' names. */
static char *name_by_place(const struct function *function)
{
	const char *slash = function->file ? strrchr(function->file, '/') : NULL;

	if (!function->file)
		return g_strdup("anonymous");
	return g_strdup_printf("anonymous@%s:%u", slash ? slash + 1 : function->file,
			       function->line);
}

static struct function *read_function(struct v8_names *names, struct v8_heap heap, uint64_t shared,
				      uint64_t name)
{
	struct function *function = g_new0(struct function, 1);
	struct origin origin = find_origin(heap, shared, name);
	uint64_t script = find_script(heap, shared);

	if (script) {
		function->file = find_file(heap, script);
		function->line = find_line(names, heap, script, origin.position);
	}
	function->name = v8_text(heap, origin.name) ?: v8_text(heap, origin.inferred_name);
	if (!function->name)
		function->name = name_by_place(function);
	return function;
}

struct frame v8_names_frame(struct v8_names *names, struct v8_heap heap, uint64_t shared)
{
	struct frame frame = { .function = "[unknown]",
			       .module = MODULE,
			       .kind = FRAME_JAVASCRIPT,
			       .plumbing = true };
	uint64_t name = v8_field(heap, shared, heap.constants->layout.shared_name);
	uint64_t script = v8_field(heap, shared, heap.constants->shared_script);
	void *key = GSIZE_TO_POINTER(hash_mix(hash_mix(hash_mix(1, shared), name), script));
	struct function *function = g_hash_table_lookup(names->functions, key);

	if (v8_type(heap, shared) != heap.constants->shared_type)
		return frame;
	if (!function) {
		function = read_function(names, heap, shared, name);
		/* What could not be read for lack of time must not be kept as having no name. */
		if (remote_is_spent(heap.memory)) {
			function_destroy(function);
			return frame;
		}
		if (g_hash_table_size(names->functions) >= MOST_FUNCTIONS)
			g_hash_table_remove_all(names->functions);
		g_hash_table_insert(names->functions, key, function);
	}
	frame.function = function->name;
	frame.file = function->file;
	frame.line = function->line;
	/* V8's builtins have no script. */
	frame.plumbing = !function->file || g_str_has_prefix(function->file, "node:");
	return frame;
}
