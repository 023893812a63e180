/*
 * Node has one libuv timer for all of JavaScript's, which are kept by lib/internal/timers.js: a
 * priority queue of lists, with one list for each duration, in the order in which they fall due.
 *
 * No symbol leads there, so the way is searched for once. That libuv timer is a member of the
 * Environment. This points to a Realm, which has a handle of the function processTimers(). The
 * queue is one of the variables that this function closes over.
 */
#include "runtimes/node/node_timers.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/hash.h"

#define RUN_TIMERS "_ZN4node11Environment9RunTimersEP10uv_timer_s"
#define PRINCIPAL_REALM_VTABLE "_ZTVN4node14PrincipalRealmE"
#define REALM_VTABLE "_ZTVN4node5RealmE" /* Node 18 has no subclass of it */

#define WORD 8
/* An object points this far into its class's vtable. */
#define VTABLE_START 16
/* The timer is among the first members of the Environment, which has about 3 KB. */
#define ENVIRONMENT_BYTES 3072
#define REALM_BYTES 2048
#define SHARED_COUNTS_BYTES 24
#define CONTEXT_LENGTH 8
#define CONTEXT_SLOTS 16
#define CONTEXT_OUTER 24
#define MOST_CONTEXT_SLOTS 256
#define MOST_LISTS 4096
#define SEARCH_GAP_NS (NS_PER_S / 2)
/* An Environment notes its start twice: by the loop's clock, and a little later in nanoseconds. */
#define MOST_START_GAP_MS 2000

/* The function is made by getTimerCallbacks(), so the module's variables are one context out. */
static uint64_t module_context(struct v8_heap heap, uint64_t function)
{
	return v8_field(heap, v8_field(heap, function, heap.constants->function_context),
			CONTEXT_OUTER);
}

static uint64_t find_queue(struct v8_heap heap, uint64_t function, uint32_t offset)
{
	return v8_property(heap, v8_field(heap, module_context(heap, function), offset), "#heap");
}

/* Returns 0 unless the function closes over a priority queue. */
static uint32_t find_queue_offset(struct v8_heap heap, uint64_t function)
{
	uint64_t context = module_context(heap, function);
	int32_t length = v8_is_context(heap, context)
				 ? v8_integer(v8_field(heap, context, CONTEXT_LENGTH))
				 : 0;

	for (int32_t i = 0; i < MIN(length, MOST_CONTEXT_SLOTS); i++)
		if (find_queue(heap, function, CONTEXT_SLOTS + i * WORD))
			return CONTEXT_SLOTS + i * WORD;
	return 0;
}

static uint64_t find_realm(struct space *space, struct remote *memory, uint64_t timer)
{
	uint64_t vtable = space_find_export_of(space, V8_MODULES, PRINCIPAL_REALM_VTABLE)
				  ?: space_find_export_of(space, V8_MODULES, REALM_VTABLE);

	for (uint64_t at = timer; vtable && at < timer + ENVIRONMENT_BYTES; at += WORD) {
		uint64_t realm = remote_word(memory, at);

		if (remote_word(memory, realm) == vtable + VTABLE_START)
			return realm;
	}
	return 0;
}

/* A low address in a program that is not position-independent could pass for such a time. */
static bool has_start_near(struct remote *memory, const uint64_t *words, size_t count,
			   uint64_t base_ms)
{
	char byte;

	for (size_t i = 0; i < count; i++)
		if (words[i] / MILLISECOND_NS - base_ms < MOST_START_GAP_MS &&
		    !remote_read(memory, words[i], &byte, 1))
			return true;
	return false;
}

/* Returns Environment::timer_base_, or 0 unless just one word can be that. */
static uint64_t find_base_ms(struct remote *memory, uint64_t timer, uint64_t now_ns)
{
	uint64_t words[ENVIRONMENT_BYTES / WORD], base_ms = 0;

	remote_read(memory, timer, words, sizeof(words));
	for (size_t i = 0; i + 2 < G_N_ELEMENTS(words); i++) {
		if (!words[i] || words[i] > now_ns / MILLISECOND_NS || words[i] == base_ms)
			continue;
		/* It is followed by a shared_ptr, whose object lies just after its counts. */
		if (words[i + 1] - words[i + 2] - 1 >= SHARED_COUNTS_BYTES ||
		    !remote_word(memory, words[i + 2]) ||
		    !has_start_near(memory, words, G_N_ELEMENTS(words), words[i]))
			continue;
		if (base_ms)
			return 0;
		base_ms = words[i];
	}
	return base_ms;
}

static void search(struct node_timers *timers, struct libuv *libuv, struct v8_heap heap,
		   uint64_t now_ns)
{
	uint64_t callback = space_find_export_of(libuv->space, V8_MODULES, RUN_TIMERS);
	/* The timer gets its callback when the program first sets one of its own. */
	uint64_t timer = callback ? libuv_find_timer(libuv, heap.memory, callback) : 0;
	uint64_t realm = timer ? find_realm(libuv->space, heap.memory, timer) : 0;

	timers->base_ms = realm ? find_base_ms(heap.memory, timer, now_ns) : 0;
	for (uint64_t at = realm; timers->base_ms && at < realm + REALM_BYTES; at += WORD) {
		uint64_t handle = remote_word(heap.memory, at);
		uint64_t function = remote_word(heap.memory, handle);

		timers->queue_offset =
			v8_shared_of(heap, function) ? find_queue_offset(heap, function) : 0;
		if (timers->queue_offset) {
			timers->handle = handle;
			return;
		}
	}
}

/* A missing property would read as the integer 0. */
static double read_number(struct v8_heap heap, uint64_t object, const char *name)
{
	uint64_t value;

	return v8_find_property(heap, object, name, &value) ? v8_number(heap, value) : NAN;
}

/* A list is a ring, which leads from its head to its oldest timer by _idlePrev. */
static void read_list(const struct node_timers *timers, struct v8_heap heap, uint64_t list,
		      double until_ms, uint32_t most, GArray *overdue)
{
	double duration_ms = read_number(heap, list, "msecs");
	uint64_t former = list;

	for (uint64_t at = v8_property(heap, list, "_idlePrev"); at != list && overdue->len < most;
	     former = at, at = v8_property(heap, at, "_idlePrev")) {
		double due_ms = read_number(heap, at, "_idleStart") + duration_ms;
		struct node_timer timer = { .callback = v8_property(heap, at, "_onTimeout") };
		uint64_t async_id;

		if (!(due_ms >= 0 && due_ms <= until_ms) ||
		    v8_property(heap, at, "_idleNext") != former)
			return;
		/* A timer's address changes at a collection, and its async id does not. */
		timer.id = hash_mix(1, v8_find_property(heap, at, "async_id_symbol", &async_id) &&
						       v8_is_integer(async_id)
					       ? async_id
					       : at) |
			   1;
		timer.due_ns = (timers->base_ms + (uint64_t)due_ms) * MILLISECOND_NS;
		g_array_append_val(overdue, timer);
	}
}

void node_timers_read(struct node_timers *timers, struct libuv *libuv, struct v8_heap heap,
		      uint64_t until_ns, uint32_t most, GArray *overdue)
{
	/* The queue is a binary heap from index 1, so only a list that is due has children that
	 * are. */
	uint32_t indexes[MOST_LISTS] = { 1 }, count = 1;
	double until_ms;
	uint64_t queue;

	if (!timers->handle && until_ns >= timers->next_search_ns) {
		search(timers, libuv, heap, until_ns);
		timers->next_search_ns = until_ns + SEARCH_GAP_NS;
	}
	if (!timers->handle)
		return;
	until_ms = (double)until_ns / MILLISECOND_NS - timers->base_ms;
	queue = find_queue(heap, remote_word(heap.memory, timers->handle), timers->queue_offset);
	for (uint32_t i = 0; i < count && overdue->len < most; i++) {
		uint64_t list = v8_element(heap, queue, indexes[i]);

		if (!(read_number(heap, list, "expiry") <= until_ms))
			continue;
		read_list(timers, heap, list, until_ms, most, overdue);
		if (count + 2 <= MOST_LISTS) {
			indexes[count++] = 2 * indexes[i];
			indexes[count++] = 2 * indexes[i] + 1;
		}
	}
}
