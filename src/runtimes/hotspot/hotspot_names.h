/* The names of a JVM's classes, methods and fields. */
#pragma once

#include "runtimes/hotspot/hotspot_structs.h"

/* As Java writes it, with its package; to be freed. NULL if this is no class. */
char *hotspot_class_name(const struct hotspot *jvm, uint64_t class);
/* The offset of a field that the class, or one that it extends, declares; or 0. */
uint32_t hotspot_field_offset(const struct hotspot *jvm, uint64_t class, const char *declarer,
			      const char *field);

/* Whether a method is the JDK's own, or one that it has made for a lambda. */
bool hotspot_is_jdk_method(const char *function);

#define NO_BYTECODE (-1)

/* The frame of a method at the index of a bytecode. "[unknown]" if this is no method. */
const struct frame *hotspot_method_frame(struct hotspot *jvm, uint64_t method, int32_t bytecode,
					 bool is_inlined);
/* The same for a FRAME_METHOD label. */
const struct frame *hotspot_interpreted_frame(struct hotspot *jvm, uint64_t label);
