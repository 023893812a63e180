/*
 * Names are symbols in a class's constant pool, which are read from the JVM's memory. Fields and
 * lines are in compressed tables, whose forms are described where they are read. Methods are
 * cached, but only for as long as one reading of the memory lasts.
 */
#include "runtimes/hotspot/hotspot_names.h"

#include "base/patterns.h"

#define MODULE "[java]"
#define MOST_SYMBOL_BYTES 2048
#define MOST_SUPERS 64
#define MOST_METHODS 65536
#define MOST_LINES 16384
#define HAS_LINES 0x1
#define LONG_LINE_STEP 0xff
/* Of an Array<u1> or an Array<u2>. */
#define ARRAY_DATA 4

static char *read_symbol(const struct hotspot *jvm, uint64_t symbol)
{
	uint64_t length = hotspot_get(jvm, symbol, SYMBOL_LENGTH);
	g_autofree char *text =
		length && length <= MOST_SYMBOL_BYTES ? g_malloc0(length + 1) : NULL;

	if (!text ||
	    !remote_read(jvm->vm.memory, symbol + hotspot_at(jvm, SYMBOL_TEXT), text, length) ||
	    strlen(text) != length)
		return NULL;
	return g_steal_pointer(&text);
}

static char *read_constant(const struct hotspot *jvm, uint64_t pool, uint64_t index)
{
	uint64_t slot = pool + hotspot_at(jvm, POOL_BYTES) + index * sizeof(uint64_t);

	return index ? read_symbol(jvm, remote_word(jvm->vm.memory, slot)) : NULL;
}

/* A lambda's class ends in its own address, which would differ in each run. */
char *hotspot_class_name(const struct hotspot *jvm, uint64_t class)
{
	char *name = read_symbol(jvm, hotspot_get(jvm, class, CLASS_NAME));
	char *address = name ? strstr(name, "+0x") : NULL;

	if (address)
		*address = '\0';
	return name ? g_strdelimit(name, "/", '.') : NULL;
}

/* Until 21, each field is six numbers of 16 bits. The last two are its offset, above a tag. */
static uint32_t offset_in_array(const struct hotspot *jvm, uint64_t class, const char *wanted)
{
	uint64_t at = hotspot_get(jvm, class, CLASS_FIELDS) + ARRAY_DATA;
	uint16_t field[6];

	for (uint64_t i = 0;
	     i < hotspot_get(jvm, class, CLASS_FIELD_COUNT) &&
	     remote_read(jvm->vm.memory, at + i * sizeof(field), field, sizeof(field));
	     i++) {
		g_autofree char *name =
			read_constant(jvm, hotspot_get(jvm, class, CLASS_POOL), field[1]);

		if (!g_strcmp0(name, wanted))
			return ((uint32_t)field[5] << 16 | field[4]) >> 2;
	}
	return 0;
}

/* Each of these flags of a field adds a number to it. */
#define FIELD_EXTRAS 0x15

/* The name of a field that the JVM has added to a class is one of its own symbols. */
static char *read_added_name(const struct hotspot *jvm, uint32_t index)
{
	return read_symbol(jvm, remote_word(jvm->vm.memory, hotspot_at(jvm, JVM_SYMBOLS) +
								    index * sizeof(uint64_t)));
}

/*
 * After the counts of the class's own fields and of the JVM's, each field is its name, signature,
 * offset, access and flags.
 */
static uint32_t offset_in_stream(const struct hotspot *jvm, uint64_t class, const char *wanted)
{
	uint64_t at = hotspot_get(jvm, class, CLASS_FIELDS) + ARRAY_DATA;
	uint16_t count = hotspot_next_number(jvm, &at);
	uint8_t added = hotspot_next_number(jvm, &at);

	for (uint32_t i = 0; i < (uint32_t)count + added; i++) {
		g_autofree char *name = NULL;
		uint32_t field[5];

		for (size_t n = 0; n < G_N_ELEMENTS(field); n++)
			field[n] = hotspot_next_number(jvm, &at);
		for (int n = __builtin_popcount(field[4] & FIELD_EXTRAS); n > 0; n--)
			hotspot_next_number(jvm, &at);
		name = i < count ? read_constant(jvm, hotspot_get(jvm, class, CLASS_POOL), field[0])
				 : read_added_name(jvm, field[0]);
		if (!g_strcmp0(name, wanted))
			return field[2];
	}
	return 0;
}

uint32_t hotspot_field_offset(const struct hotspot *jvm, uint64_t class, const char *declarer,
			      const char *field)
{
	for (int i = 0; class && i < MOST_SUPERS;
	     i++, class = hotspot_get(jvm, class, CLASS_SUPER)) {
		g_autofree char *name = hotspot_class_name(jvm, class);

		if (!g_strcmp0(name, declarer))
			return (hotspot_has(jvm, CLASS_FIELD_COUNT)
					? offset_in_array
					: offset_in_stream)(jvm, class, field);
	}
	return 0;
}

struct line {
	uint32_t bytecode;
	uint32_t number;
};

struct method {
	char *function; /* NULL if this is no method */
	char *file;
	uint64_t bytecodes; /* their address */
	uint32_t code_bytes;
	GArray *lines;
	uint64_t memory_ns; /* of the memory that it was read from */
};

static void method_destroy(void *data)
{
	struct method *method = data;

	g_free(method->function);
	g_free(method->file);
	g_array_unref(method->lines);
	g_free(method);
}

static int32_t next_signed(const struct hotspot *jvm, uint64_t *address)
{
	uint32_t number = hotspot_next_number(jvm, address);

	return (int32_t)(number >> 1 ^ -(number & 1));
}

/* They follow the bytecodes. A short step has five bits for the bytecode and three for the line. */
static void read_lines(const struct hotspot *jvm, struct method *method)
{
	uint64_t at = method->bytecodes + method->code_bytes;
	struct line line = { 0 };
	uint8_t step;

	while (method->lines->len < MOST_LINES && (step = remote_number(jvm->vm.memory, at++, 1))) {
		line.bytecode += step == LONG_LINE_STEP ? next_signed(jvm, &at) : step >> 3;
		line.number += step == LONG_LINE_STEP ? next_signed(jvm, &at) : step & 0x7;
		g_array_append_val(method->lines, line);
	}
}

static struct method *read_method(const struct hotspot *jvm, uint64_t address)
{
	uint64_t body = hotspot_get(jvm, address, METHOD_BODY),
		 pool = hotspot_get(jvm, body, BODY_POOL);
	uint64_t class = hotspot_get(jvm, pool, POOL_CLASS);
	g_autofree char *class_name = hotspot_class_name(jvm, class);
	g_autofree char *name = read_constant(jvm, pool, hotspot_get(jvm, body, BODY_NAME));
	struct method *method = g_new0(struct method, 1);

	method->lines = g_array_new(false, false, sizeof(struct line));
	method->memory_ns = jvm->vm.memory_ns;
	if (!class_name || !name)
		return method;
	method->function = g_strconcat(class_name, ".", name, NULL);
	method->file = read_constant(jvm, pool,
				     hotspot_get(jvm, pool, POOL_SOURCE) |
					     hotspot_get(jvm, class, CLASS_SOURCE));
	method->bytecodes = body + hotspot_at(jvm, BODY_BYTES);
	method->code_bytes = hotspot_get(jvm, body, BODY_CODE_BYTES);
	if (hotspot_get(jvm, body, BODY_FLAGS) & HAS_LINES)
		read_lines(jvm, method);
	return method;
}

/* A class may be unloaded, and its methods' addresses used again, so a reading does not last. */
static const struct method *method_at(struct hotspot *jvm, uint64_t address)
{
	struct method *method, *anew;

	if (!jvm->methods)
		jvm->methods = g_hash_table_new_full(NULL, NULL, NULL, method_destroy);
	method = g_hash_table_lookup(jvm->methods, GSIZE_TO_POINTER(address));
	if (method && method->memory_ns == jvm->vm.memory_ns)
		return method;
	anew = read_method(jvm, address);
	/* The JVM may have ended by now. */
	if (method && !anew->function) {
		method_destroy(anew);
		return method;
	}
	if (g_hash_table_size(jvm->methods) == MOST_METHODS)
		g_hash_table_remove_all(jvm->methods);
	g_hash_table_insert(jvm->methods, GSIZE_TO_POINTER(address), anew);
	return anew;
}

/* The table need not be in order. */
static uint32_t line_of(const struct method *method, int32_t bytecode)
{
	struct line best = { 0 };

	for (guint i = 0; (uint32_t)bytecode < method->code_bytes && i < method->lines->len; i++) {
		struct line line = g_array_index(method->lines, struct line, i);

		if (line.bytecode <= (uint32_t)bytecode && line.bytecode >= best.bytecode)
			best = line;
	}
	return best.number;
}

bool hotspot_is_jdk_method(const char *function)
{
	return patterns_match("java.* jdk.* sun.* *$$Lambda*", function);
}

const struct frame *hotspot_method_frame(struct hotspot *jvm, uint64_t address, int32_t bytecode,
					 bool is_inlined)
{
	const struct method *method = method_at(jvm, address);

	return vm_keep_frame(
		&jvm->vm,
		(struct frame){
			.function = method->function ? method->function : "[unknown]",
			.module = MODULE,
			.file = method->file,
			.line = line_of(method, bytecode),
			.kind = FRAME_JAVA,
			.inlined = is_inlined,
			.plumbing = !method->function || hotspot_is_jdk_method(method->function),
		});
}

const struct frame *hotspot_interpreted_frame(struct hotspot *jvm, uint64_t label)
{
	uint64_t address =
		((label & ~FRAME_METHOD) >> FRAME_BYTECODE_BITS) * FRAME_METHOD_ALIGNMENT;

	return hotspot_method_frame(jvm, address,
				    (uint16_t)(label - method_at(jvm, address)->bytecodes), false);
}
