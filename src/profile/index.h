/* Private to src/profile: the tables that find what a profile already holds. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define RECENT_FRAMES 512

/* The sets own their members. */
struct profile_index {
	GStringChunk *strings;
	GHashTable *frames;
	GHashTable *stacks;
	GHashTable *threads;
	GHashTable *locks; /* by key; profile->locks owns them */
	GHashTable *warnings;
	GHashTable *rows;
	/* Many stacks are made of few frames, whose strings need not be hashed each time. */
	const struct frame *recent_frames[RECENT_FRAMES];
};

GHashTable *index_create_rows(void);

/* For GLib's tables, which keep only the low 32 bits. It names nothing, so it may collide. */
static inline uint64_t index_hash(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ (hash >> 32);
}

static inline uint64_t index_hash_pointer(uint64_t hash, const void *pointer)
{
	return index_hash(hash, (uintptr_t)pointer);
}
