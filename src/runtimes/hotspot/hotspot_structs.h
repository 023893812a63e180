/* The offsets of a JVM's own structures, which it lists in gHotSpotVMStructs for debuggers. */
#pragma once

#include "runtimes/vm.h"

#define FIRST_WITH_VIRTUAL_THREADS 21
/* How a warning about those ends. */
#define SEE_DUMP "`jcmd PID Thread.dump_to_file FILE` shows who waits."

enum hotspot_field {
	JVM_VERSION,
	CODE_HEAPS,
	LIST_LENGTH,
	LIST_DATA,
	HEAP_MEMORY,
	HEAP_SEGMENT_MAP,
	HEAP_SEGMENT_SHIFT,
	SPACE_START,
	SPACE_END,
	BLOCK_IS_USED,
	BLOCK_BYTES,
	BLOB_NAME,
	BLOB_FRAME_WORDS,
	BLOB_FRAME_COMPLETE,
	BLOB_CODE,
	BLOB_DATA,
	BLOB_MUTABLE_DATA,
	BLOB_RELOCATION_BYTES,
	COMPILED_METHOD,
	COMPILED_NUMBER,
	COMPILED_SAVED_PC,
	COMPILED_DEOPTIMIZER,
	COMPILED_HANDLE_DEOPTIMIZER,
	COMPILED_IMMUTABLE_DATA,
	COMPILED_METADATA,
	COMPILED_SCOPES,
	COMPILED_PLACES,
	COMPILED_PLACES_END,
	PLACE_CODE_OFFSET,
	PLACE_SCOPE,
	PLACE_BYTES,
	METHOD_BODY,
	BODY_POOL,
	BODY_NAME,
	BODY_FLAGS,
	BODY_CODE_BYTES,
	BODY_BYTES,
	POOL_CLASS,
	POOL_SOURCE,
	POOL_BYTES,
	SYMBOL_LENGTH,
	SYMBOL_TEXT,
	CLASS_NAME,
	CLASS_SUPER,
	CLASS_POOL,
	CLASS_SOURCE,
	CLASS_FIELDS,
	CLASS_FIELD_COUNT,
	MIRROR_CLASS_OFFSET,
	THREADS_FIRST,
	THREADS_LIST,
	THREADS_LENGTH,
	THREADS_DATA,
	THREAD_NEXT,
	THREAD_OBJECT,
	THREAD_MONITOR,
	THREAD_STACK_TOP,
	THREAD_STACK_BYTES,
	THREAD_OS_THREAD,
	THREAD_OWNER_ID,
	THREAD_LOCK_STACK,
	LOCK_STACK_END,
	LOCK_STACK_START,
	OS_THREAD_ID,
	OS_THREAD_POINTER,
	MONITOR_OBJECT,
	MONITOR_OWNER,
	MONITOR_STACK_LOCKER,
	REFERENCE_BASE,
	REFERENCE_SHIFT,
	CLASS_BASE,
	CLASS_SHIFT,
	ZGC_LOAD_SHIFT,
	FLAGS_LIST,
	FLAGS_COUNT,
	FLAG_NAME,
	FLAG_VALUE,
	FLAG_BYTES,
	/* Only virtual threads need the rest. */
	CLASS_SIZE,
	CLASS_MIRROR,
	CLASS_FIRST_SUBCLASS,
	CLASS_NEXT_SIBLING,
	CLASS_NEXT_LOADED,
	CLASS_LOADER,
	LOADER_CLASSES,
	JVM_SYMBOLS,
	JAVA_HEAP,
	JAVA_HEAP_COLLECTIONS,
	THREAD_MOUNTED,
	THREAD_ANCHOR,
	ANCHOR_SP,
	ANCHOR_PC,
	ANCHOR_FP,
	THREAD_WAITING_MONITOR,
	HOTSPOT_FIELD_COUNT
};

struct hotspot_member {
	uint64_t at; /* an offset, the address of a static member, or the size of a type */
	uint8_t size_bytes;
	bool exists;
	bool is_handle; /* it leads to an object by way of a slot that the collector knows */
};

struct hotspot {
	struct vm vm;
	uint64_t table;	  /* the address of gHotSpotVMStructs */
	uint32_t version; /* 0 until the members have been read */
	struct hotspot_member members[HOTSPOT_FIELD_COUNT];
	uint64_t class_base;
	uint32_t class_shift;
	uint32_t array_length_offset;
	GHashTable *codes;   /* see hotspot_code.c */
	GHashTable *methods; /* see hotspot_names.c */
};

/* Reads the members once. False until the JVM has started, and if it is given up. */
bool hotspot_is_known(struct hotspot *jvm);
void hotspot_give_up(struct hotspot *jvm);

static inline bool hotspot_has(const struct hotspot *jvm, enum hotspot_field field)
{
	return jvm->members[field].exists;
}

static inline uint64_t hotspot_at(const struct hotspot *jvm, enum hotspot_field field)
{
	return jvm->members[field].at;
}

/* A member's value, with a `base` of 0 for a static one. It is 0 if this JVM has no such member. */
uint64_t hotspot_get(const struct hotspot *jvm, uint64_t base, enum hotspot_field field);
/* For a member that is a pointer in older versions, and an offset from `origin` in newer ones. */
uint64_t hotspot_get_address(const struct hotspot *jvm, uint64_t base, enum hotspot_field field,
			     uint64_t origin);
/* The value of a -XX:+NAME option, or `otherwise` if this JVM has none of that name. */
bool hotspot_flag(const struct hotspot *jvm, const char *name, bool otherwise);
/* Reads a number in the JVM's compressed form, and moves `address` past it. */
uint32_t hotspot_next_number(const struct hotspot *jvm, uint64_t *address);
