/*
 * The members that lockprof needs are listed here, under each name that they have had. The JVM's
 * own tables are read once, to give each its offset. A JVM that lacks a required one is given up.
 */
#include "runtimes/hotspot/hotspot_structs.h"

#include "base/patterns.h"
#include "symbols/arch.h"

#define OLDEST 11
#define NEWEST 25
/* From this version, a compressed number has no byte of zero: each is one more. */
#define FIRST_WITHOUT_ZEROS 20
#define MOST_ENTRIES 4096
#define MOST_NAME_BYTES 128

/* An address or an offset, whose width has changed between versions. */
#define BY_TYPE UINT8_MAX
#define REQUIRED true
#define OPTIONAL false

/* Of the names, the first that the JVM lists counts. A name with no member stands for a size. */
static const struct {
	const char *names;
	uint8_t size_bytes;
	bool is_required;
} wanted[HOTSPOT_FIELD_COUNT] = {
	[JVM_VERSION] = { "Abstract_VM_Version::_vm_major_version", 4, REQUIRED },
	[CODE_HEAPS] = { "CodeCache::_heaps", 8, REQUIRED },
	[LIST_LENGTH] = { "GrowableArrayBase::_len GenericGrowableArray::_len", 4, REQUIRED },
	[LIST_DATA] = { "GrowableArray<int>::_data", 8, REQUIRED },
	[HEAP_MEMORY] = { "CodeHeap::_memory", 0, REQUIRED },
	[HEAP_SEGMENT_MAP] = { "CodeHeap::_segmap", 0, REQUIRED },
	[HEAP_SEGMENT_SHIFT] = { "CodeHeap::_log2_segment_size", 4, REQUIRED },
	[SPACE_START] = { "VirtualSpace::_low", 8, REQUIRED },
	[SPACE_END] = { "VirtualSpace::_high", 8, REQUIRED },
	[BLOCK_IS_USED] = { "HeapBlock::Header::_used", 1, REQUIRED },
	[BLOCK_BYTES] = { "HeapBlock", 0, REQUIRED },
	[BLOB_NAME] = { "CodeBlob::_name", 8, REQUIRED },
	[BLOB_FRAME_WORDS] = { "CodeBlob::_frame_size", BY_TYPE, REQUIRED },
	[BLOB_FRAME_COMPLETE] = { "CodeBlob::_frame_complete_offset", BY_TYPE, REQUIRED },
	[BLOB_CODE] = { "CodeBlob::_code_begin CodeBlob::_code_offset", BY_TYPE, REQUIRED },
	[BLOB_DATA] = { "CodeBlob::_data_offset", BY_TYPE, REQUIRED },
	[BLOB_MUTABLE_DATA] = { "CodeBlob::_mutable_data", 8, OPTIONAL },
	[BLOB_RELOCATION_BYTES] = { "CodeBlob::_relocation_size", BY_TYPE, OPTIONAL },
	[COMPILED_METHOD] = { "CompiledMethod::_method nmethod::_method", 8, REQUIRED },
	[COMPILED_NUMBER] = { "nmethod::_compile_id", 4, REQUIRED },
	[COMPILED_SAVED_PC] = { "nmethod::_orig_pc_offset", BY_TYPE, REQUIRED },
	[COMPILED_DEOPTIMIZER] = { "CompiledMethod::_deopt_handler_begin "
				   "nmethod::_deopt_handler_offset",
				   BY_TYPE, REQUIRED },
	[COMPILED_HANDLE_DEOPTIMIZER] = { "CompiledMethod::_deopt_mh_handler_begin "
					  "nmethod::_deopt_mh_handler_offset",
					  BY_TYPE, OPTIONAL },
	[COMPILED_IMMUTABLE_DATA] = { "nmethod::_immutable_data", 8, OPTIONAL },
	[COMPILED_METADATA] = { "nmethod::_metadata_offset", BY_TYPE, OPTIONAL },
	[COMPILED_SCOPES] = { "CompiledMethod::_scopes_data_begin "
			      "nmethod::_scopes_data_offset",
			      BY_TYPE, REQUIRED },
	[COMPILED_PLACES] = { "nmethod::_scopes_pcs_offset", BY_TYPE, REQUIRED },
	[COMPILED_PLACES_END] = { "nmethod::_dependencies_offset "
				  "nmethod::_scopes_data_offset",
				  BY_TYPE, REQUIRED },
	[PLACE_CODE_OFFSET] = { "PcDesc::_pc_offset", 4, REQUIRED },
	[PLACE_SCOPE] = { "PcDesc::_scope_decode_offset", 4, REQUIRED },
	[PLACE_BYTES] = { "PcDesc", 0, REQUIRED },
	[METHOD_BODY] = { "Method::_constMethod", 8, REQUIRED },
	[BODY_POOL] = { "ConstMethod::_constants", 8, REQUIRED },
	[BODY_NAME] = { "ConstMethod::_name_index", 2, REQUIRED },
	[BODY_FLAGS] = { "ConstMethod::_flags ConstMethod::_flags._flags", 2, REQUIRED },
	[BODY_CODE_BYTES] = { "ConstMethod::_code_size", 2, REQUIRED },
	[BODY_BYTES] = { "ConstMethod", 0, REQUIRED },
	[POOL_CLASS] = { "ConstantPool::_pool_holder", 8, REQUIRED },
	[POOL_SOURCE] = { "ConstantPool::_source_file_name_index", 2, OPTIONAL },
	[POOL_BYTES] = { "ConstantPool", 0, REQUIRED },
	[SYMBOL_LENGTH] = { "Symbol::_length", 2, REQUIRED },
	[SYMBOL_TEXT] = { "Symbol::_body", 0, REQUIRED },
	[CLASS_NAME] = { "Klass::_name", 8, REQUIRED },
	[CLASS_SUPER] = { "Klass::_super", 8, REQUIRED },
	[CLASS_POOL] = { "InstanceKlass::_constants", 8, REQUIRED },
	[CLASS_SOURCE] = { "InstanceKlass::_source_file_name_index", 2, OPTIONAL },
	[CLASS_FIELDS] = { "InstanceKlass::_fields InstanceKlass::_fieldinfo_stream", 8, REQUIRED },
	[CLASS_FIELD_COUNT] = { "InstanceKlass::_java_fields_count", 2, OPTIONAL },
	[MIRROR_CLASS_OFFSET] = { "java_lang_Class::_klass_offset", 4, REQUIRED },
	[THREADS_FIRST] = { "Threads::_thread_list", 8, OPTIONAL },
	[THREADS_LIST] = { "ThreadsSMRSupport::_java_thread_list", 8, OPTIONAL },
	[THREADS_LENGTH] = { "ThreadsList::_length", 4, OPTIONAL },
	[THREADS_DATA] = { "ThreadsList::_threads", 8, OPTIONAL },
	[THREAD_NEXT] = { "JavaThread::_next", 8, OPTIONAL },
	[THREAD_OBJECT] = { "JavaThread::_threadObj", 8, REQUIRED },
	[THREAD_MONITOR] = { "JavaThread::_current_pending_monitor "
			     "Thread::_current_pending_monitor",
			     8, REQUIRED },
	[THREAD_STACK_TOP] = { "JavaThread::_stack_base Thread::_stack_base", 8, REQUIRED },
	[THREAD_STACK_BYTES] = { "JavaThread::_stack_size Thread::_stack_size", 8, REQUIRED },
	[THREAD_OS_THREAD] = { "JavaThread::_osthread Thread::_osthread", 8, REQUIRED },
	[THREAD_OWNER_ID] = { "JavaThread::_monitor_owner_id", 8, OPTIONAL },
	[THREAD_LOCK_STACK] = { "JavaThread::_lock_stack", 0, OPTIONAL },
	[LOCK_STACK_END] = { "LockStack::_top", 4, OPTIONAL },
	[LOCK_STACK_START] = { "LockStack::_base[0]", 0, OPTIONAL },
	[OS_THREAD_ID] = { "OSThread::_thread_id", 4, REQUIRED },
	[OS_THREAD_POINTER] = { "OSThread::_pthread_id", 8, REQUIRED },
	[MONITOR_OBJECT] = { "ObjectMonitor::_object", 8, REQUIRED },
	[MONITOR_OWNER] = { "ObjectMonitor::_owner", 8, REQUIRED },
	[MONITOR_STACK_LOCKER] = { "ObjectMonitor::_stack_locker", 8, OPTIONAL },
	[REFERENCE_BASE] = { "Universe::_narrow_oop._base "
			     "CompressedOops::_narrow_oop._base "
			     "CompressedOops::_base",
			     8, REQUIRED },
	[REFERENCE_SHIFT] = { "Universe::_narrow_oop._shift "
			      "CompressedOops::_narrow_oop._shift "
			      "CompressedOops::_shift",
			      4, REQUIRED },
	[CLASS_BASE] = { "Universe::_narrow_klass._base "
			 "CompressedKlassPointers::_narrow_klass._base "
			 "CompressedKlassPointers::_base",
			 8, REQUIRED },
	[CLASS_SHIFT] = { "Universe::_narrow_klass._shift "
			  "CompressedKlassPointers::_narrow_klass._shift "
			  "CompressedKlassPointers::_shift",
			  4, REQUIRED },
	[ZGC_LOAD_SHIFT] = { "ZGlobalsForVMStructs::_ZPointerLoadShift", 0, OPTIONAL },
	[FLAGS_LIST] = { "JVMFlag::flags", 8, REQUIRED },
	[FLAGS_COUNT] = { "JVMFlag::numFlags", 8, REQUIRED },
	[FLAG_NAME] = { "JVMFlag::_name", 8, REQUIRED },
	[FLAG_VALUE] = { "JVMFlag::_addr", 8, REQUIRED },
	[FLAG_BYTES] = { "JVMFlag", 0, REQUIRED },
	[CLASS_SIZE] = { "Klass::_layout_helper", 4, OPTIONAL },
	[CLASS_MIRROR] = { "Klass::_java_mirror", 8, OPTIONAL },
	[CLASS_FIRST_SUBCLASS] = { "Klass::_subklass", 8, OPTIONAL },
	[CLASS_NEXT_SIBLING] = { "Klass::_next_sibling", 8, OPTIONAL },
	[CLASS_NEXT_LOADED] = { "Klass::_next_link", 8, OPTIONAL },
	[CLASS_LOADER] = { "Klass::_class_loader_data", 8, OPTIONAL },
	[LOADER_CLASSES] = { "ClassLoaderData::_klasses", 8, OPTIONAL },
	[JVM_SYMBOLS] = { "Symbol::_vm_symbols[0]", 0, OPTIONAL },
	[JAVA_HEAP] = { "Universe::_collectedHeap", 8, OPTIONAL },
	[JAVA_HEAP_COLLECTIONS] = { "CollectedHeap::_total_collections", 4, OPTIONAL },
	[THREAD_MOUNTED] = { "JavaThread::_vthread", 8, OPTIONAL },
	[THREAD_ANCHOR] = { "JavaThread::_anchor", 0, OPTIONAL },
	[ANCHOR_SP] = { "JavaFrameAnchor::_last_Java_sp", 8, OPTIONAL },
	[ANCHOR_PC] = { "JavaFrameAnchor::_last_Java_pc", 8, OPTIONAL },
	[ANCHOR_FP] = { "JavaFrameAnchor::_last_Java_fp", 8, OPTIONAL },
	[THREAD_WAITING_MONITOR] = { "JavaThread::_current_waiting_monitor", 8, OPTIONAL },
};

/* VMStructEntry and VMTypeEntry, whose strides the JVM exports too. */
struct member_entry {
	uint64_t type_name, name, value_type, is_static, offset, address;
};

struct type_entry {
	uint64_t name, super_name, traits[2], size_bytes;
};

static uint64_t exported_word(const struct hotspot *jvm, const char *name)
{
	return remote_word(jvm->vm.memory, space_find_export_of(jvm->vm.space, "libjvm.so", name));
}

static void list(GHashTable *listed, char *name, struct hotspot_member member)
{
	member.exists = true;
	g_hash_table_insert(listed, name, g_memdup2(&member, sizeof(member)));
}

static void list_members(const struct hotspot *jvm, GHashTable *listed)
{
	struct remote *memory = jvm->vm.memory;
	uint64_t at = remote_word(memory, jvm->table);
	struct member_entry entry;

	if (exported_word(jvm, "gHotSpotVMStructEntryArrayStride") != sizeof(entry))
		return;
	for (int i = 0;
	     i < MOST_ENTRIES &&
	     remote_read(memory, at + i * sizeof(entry), &entry, sizeof(entry)) && entry.name;
	     i++) {
		g_autofree char *type = remote_string(memory, entry.type_name, MOST_NAME_BYTES);
		g_autofree char *name = remote_string(memory, entry.name, MOST_NAME_BYTES);
		g_autofree char *value = remote_string(memory, entry.value_type, MOST_NAME_BYTES);
		struct hotspot_member member = {
			.at = (uint32_t)entry.is_static ? entry.address : entry.offset,
			.size_bytes = patterns_match("address", value)	  ? 8
				      : patterns_match("u2 *16_t", value) ? 2
									  : 4,
			.is_handle = patterns_match("OopHandle", value),
		};

		if (type && name)
			list(listed, g_strconcat(type, "::", name, NULL), member);
	}
}

static void list_types(const struct hotspot *jvm, GHashTable *listed)
{
	struct remote *memory = jvm->vm.memory;
	uint64_t at = exported_word(jvm, "gHotSpotVMTypes");
	struct type_entry entry;

	if (exported_word(jvm, "gHotSpotVMTypeEntryArrayStride") != sizeof(entry))
		return;
	for (int i = 0;
	     i < MOST_ENTRIES &&
	     remote_read(memory, at + i * sizeof(entry), &entry, sizeof(entry)) && entry.name;
	     i++) {
		char *name = remote_string(memory, entry.name, MOST_NAME_BYTES);

		if (name)
			list(listed, name, (struct hotspot_member){ .at = entry.size_bytes });
	}
}

/* False if one that is required is missing. */
static bool choose_members(struct hotspot *jvm, GHashTable *listed)
{
	bool has_all = true;

	for (int field = 0; field < HOTSPOT_FIELD_COUNT; field++) {
		g_auto(GStrv) names = g_strsplit(wanted[field].names, " ", 0);
		const struct hotspot_member *found = NULL;

		for (char **name = names; *name && !found; name++)
			found = g_hash_table_lookup(listed, *name);
		jvm->members[field] = found ? *found : (struct hotspot_member){ 0 };
		if (found && wanted[field].size_bytes != BY_TYPE)
			jvm->members[field].size_bytes = wanted[field].size_bytes;
		has_all &= found || !wanted[field].is_required;
	}
	return has_all;
}

void hotspot_give_up(struct hotspot *jvm)
{
	g_autofree char *consequence = g_strdup_printf(
		"it knows HotSpot %d to %d on x86-64. For Java frames, run java with "
		"-XX:+PreserveFramePointer, and `jcmd PID Compiler.perfmap` before the trace",
		OLDEST, NEWEST);

	vm_give_up(&jvm->vm, "this JVM", consequence);
	if ((int32_t)hotspot_get(jvm, 0, JVM_VERSION) >= FIRST_WITH_VIRTUAL_THREADS)
		space_warn_of_gap(
			jvm->vm.space, GAP_UNSEEN,
			"what this JVM's virtual threads wait for, if it has any. " SEE_DUMP);
}

bool hotspot_is_known(struct hotspot *jvm)
{
	g_autoptr(GHashTable) listed = NULL;
	uint32_t version;

	if (jvm->version || jvm->vm.is_unreadable)
		return !jvm->vm.is_unreadable;
	/*
	 * The table is filled in as the library is loaded, long before the JVM has a heap for code.
	 */
	if (hotspot_has(jvm, CODE_HEAPS) && !hotspot_get(jvm, 0, JVM_VERSION))
		return false;
	listed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	list_members(jvm, listed);
	list_types(jvm, listed);
	if (!g_hash_table_size(listed))
		return false;
	if (!choose_members(jvm, listed)) {
		if (vm_fails_for_good(&jvm->vm))
			hotspot_give_up(jvm);
		return false;
	}
	version = hotspot_get(jvm, 0, JVM_VERSION);
	if (version && (version < OLDEST || version > NEWEST))
		hotspot_give_up(jvm);
	else
		jvm->version = version;
	return jvm->version;
}

uint64_t hotspot_get(const struct hotspot *jvm, uint64_t base, enum hotspot_field field)
{
	const struct hotspot_member *member = &jvm->members[field];

	return remote_number(jvm->vm.memory, base + member->at, member->size_bytes);
}

uint64_t hotspot_get_address(const struct hotspot *jvm, uint64_t base, enum hotspot_field field,
			     uint64_t origin)
{
	uint64_t value = hotspot_get(jvm, base, field);

	return jvm->members[field].size_bytes == sizeof(uint64_t) ? value : origin + value;
}

bool hotspot_flag(const struct hotspot *jvm, const char *name, bool otherwise)
{
	uint64_t flags = hotspot_get(jvm, 0, FLAGS_LIST);
	uint64_t count = MIN(hotspot_get(jvm, 0, FLAGS_COUNT), MOST_ENTRIES);

	for (uint64_t i = 0; i < count; i++) {
		uint64_t flag = flags + i * hotspot_at(jvm, FLAG_BYTES);
		g_autofree char *its_name = remote_string(
			jvm->vm.memory, hotspot_get(jvm, flag, FLAG_NAME), strlen(name) + 1);

		if (!g_strcmp0(its_name, name))
			return remote_number(jvm->vm.memory, hotspot_get(jvm, flag, FLAG_VALUE), 1);
	}
	return otherwise;
}

/* Up to five bytes, each worth 64 times the one before. One under 192 is the last. */
uint32_t hotspot_next_number(const struct hotspot *jvm, uint64_t *address)
{
	uint32_t number = 0, bias = jvm->version >= FIRST_WITHOUT_ZEROS;

	for (int i = 0; i < 5; i++) {
		uint32_t byte = remote_number(jvm->vm.memory, (*address)++, 1);

		number += (byte - bias) << 6 * i;
		if (byte < 192)
			break;
	}
	return number;
}
