/*
 * A compiled method has a table of the places where a thread may stop, as after most calls:
 * HotSpot's PcDescs. Each leads to a chain of scopes, one for each method that is inlined there.
 * This finds the place for an address, and names its scopes.
 */
#include "runtimes/hotspot/hotspot_scopes.h"

#include "base/patterns.h"
#include "runtimes/hotspot/hotspot_blobs.h"
#include "runtimes/hotspot/hotspot_names.h"

#define MOST_INLINED 128
#define MOST_PLACES 65536
#define MOST_STEPS 20000

struct compiled {
	struct hotspot *jvm;
	uint64_t blob;
	uint64_t code;
	uint64_t metadata;
	uint64_t scopes;
	uint64_t places;
	uint64_t place_count;
};

static struct compiled open_compiled(struct hotspot *jvm, uint64_t blob)
{
	bool has_tables_apart = hotspot_has(jvm, COMPILED_IMMUTABLE_DATA);
	uint64_t origin = has_tables_apart ? hotspot_get(jvm, blob, COMPILED_IMMUTABLE_DATA) : blob;
	uint64_t places = hotspot_get(jvm, blob, COMPILED_PLACES);
	struct compiled compiled = {
		.jvm = jvm,
		.blob = blob,
		.code = hotspot_code_start(jvm, blob),
		.metadata = blob + hotspot_get(jvm, blob, COMPILED_METADATA) +
			    (has_tables_apart ? hotspot_get(jvm, blob, BLOB_DATA) : 0),
		.scopes = hotspot_get_address(jvm, blob, COMPILED_SCOPES, origin),
		.places = origin + places,
		.place_count = MIN((hotspot_get(jvm, blob, COMPILED_PLACES_END) - places) /
					   MAX(hotspot_at(jvm, PLACE_BYTES), 1),
				   MOST_PLACES),
	};

	if (hotspot_has(jvm, BLOB_MUTABLE_DATA))
		compiled.metadata = hotspot_get(jvm, blob, BLOB_MUTABLE_DATA) +
				    hotspot_get(jvm, blob, BLOB_RELOCATION_BYTES);
	return compiled;
}

static uint32_t place_field(const struct compiled *compiled, uint64_t index,
			    enum hotspot_field field)
{
	return hotspot_get(compiled->jvm,
			   compiled->places + index * hotspot_at(compiled->jvm, PLACE_BYTES),
			   field);
}

static uint64_t place_address(const struct compiled *compiled, uint64_t index)
{
	return compiled->code + (int32_t)place_field(compiled, index, PLACE_CODE_OFFSET);
}

struct scope {
	uint32_t caller; /* or 0 */
	uint64_t method;
	int32_t bytecode;
	bool holds_monitor;
};

/*
 * The method's number and the bytecode are each one more. Locals and operands come before monitors.
 */
static struct scope read_scope(const struct compiled *compiled, uint32_t offset)
{
	uint64_t at = compiled->scopes + offset;
	uint32_t numbers[6];

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		numbers[i] = hotspot_next_number(compiled->jvm, &at);
	return (struct scope){
		.caller = numbers[0],
		.method = remote_word(compiled->jvm->vm.memory,
				      compiled->metadata + (numbers[1] - 1ULL) * sizeof(uint64_t)),
		.bytecode = MAX((int32_t)numbers[2] - 1, 0),
		.holds_monitor = numbers[5],
	};
}

/* With no scope, only the method that was compiled is known. */
static GPtrArray *name_scopes(const struct compiled *compiled, uint32_t offset)
{
	struct hotspot *jvm = compiled->jvm;
	GPtrArray *frames = g_ptr_array_new();

	while (offset && frames->len < MOST_INLINED) {
		struct scope scope = read_scope(compiled, offset);

		offset = scope.caller;
		g_ptr_array_add(frames, (void *)hotspot_method_frame(jvm, scope.method,
								     scope.bytecode, offset));
	}
	if (!frames->len)
		g_ptr_array_add(frames,
				(void *)hotspot_method_frame(
					jvm, hotspot_get(jvm, compiled->blob, COMPILED_METHOD),
					NO_BYTECODE, false));
	return frames;
}

/* For an instruction that was interrupted, the next place is only a guess. */
GPtrArray *hotspot_scopes_at(struct hotspot *jvm, uint64_t blob, uint64_t address)
{
	struct compiled compiled = open_compiled(jvm, blob);
	uint64_t low = 0, high = compiled.place_count;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (place_address(&compiled, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return name_scopes(&compiled, low < compiled.place_count
					      ? place_field(&compiled, low, PLACE_SCOPE)
					      : 0);
}

static uint32_t find_locking_scope(const struct compiled *compiled, uint32_t offset)
{
	for (int i = 0; offset && i < MOST_INLINED; i++) {
		struct scope scope = read_scope(compiled, offset);

		if (scope.holds_monitor)
			return offset;
		offset = scope.caller;
	}
	return 0;
}

/* What follows a call that never returns is other code. */
static bool returns_to(const struct compiled *compiled, uint64_t address)
{
	uint8_t code[ARCH_CALL_BYTES];
	g_autofree char *name = NULL;
	struct instruction call;
	uint64_t blob = 0;

	if (remote_read(compiled->jvm->vm.memory, address - sizeof(code), code, sizeof(code)) &&
	    arch_decode_call(code, address, &call) &&
	    hotspot_find_blob(compiled->jvm, call.value, &blob))
		name = hotspot_blob_name(compiled->jvm, blob);
	return !patterns_match("Uncommon* *throw* *deoptimize* *predicate_failed*", name);
}

struct path {
	uint64_t address;
	uint32_t scope; /* that held a monitor where the path began */
};

static void extend(GArray *paths, GHashTable *reached, uint64_t address, uint32_t scope)
{
	struct path path = { address, scope };

	if (g_hash_table_add(reached, GSIZE_TO_POINTER(address)))
		g_array_append_val(paths, path);
}

/*
 * The call that releases a monitor has no entry in the table, and lies out of line, among those of
 * other inlined methods. So the code is followed forwards from every place where a monitor is held.
 * The first path to reach the call comes from the synchronized block that it ends.
 */
GPtrArray *hotspot_scopes_of_unlock(struct hotspot *jvm, uint64_t blob, uint64_t return_address)
{
	g_autoptr(GArray) paths = g_array_new(false, false, sizeof(struct path));
	g_autoptr(GHashTable) reached = g_hash_table_new(NULL, NULL);
	struct compiled compiled = open_compiled(jvm, blob);

	for (uint64_t i = 0; i < compiled.place_count; i++) {
		uint32_t scope =
			find_locking_scope(&compiled, place_field(&compiled, i, PLACE_SCOPE));
		uint64_t address = place_address(&compiled, i);

		if (scope && returns_to(&compiled, address))
			extend(paths, reached, address, scope);
		else if (address != return_address)
			g_hash_table_add(reached, GSIZE_TO_POINTER(address));
	}
	for (guint i = 0; i < MIN(paths->len, MOST_STEPS); i++) {
		struct path path = g_array_index(paths, struct path, i);
		struct instruction next;

		if (path.address == return_address)
			return name_scopes(&compiled, path.scope);
		if (!hotspot_decode(jvm, path.address, &next))
			continue;
		if (next.operation == OP_JUMP || next.operation == OP_BRANCH)
			extend(paths, reached, next.value, path.scope);
		if (instruction_goes_on(&next))
			extend(paths, reached, path.address + next.size_bytes, path.scope);
	}
	return name_scopes(&compiled, 0);
}
