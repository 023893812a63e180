/*
 * A compiled method's frame has a fixed size, which makes an ordinary rule. Its code may be freed
 * at any time, so its names are read as that rule is made, and kept under its label.
 */
#include "runtimes/hotspot/hotspot_code.h"

#include "base/patterns.h"
#include "runtimes/hotspot/hotspot_blobs.h"
#include "runtimes/hotspot/hotspot_names.h"
#include "runtimes/hotspot/hotspot_scopes.h"

#define MOST_LABELS 200000
#define MOST_FRAME_WORDS 65536
/* From the last pop of a method to its return, past a poll for safepoints. */
#define EPILOGUE_INSTRUCTIONS 4
/* From 19, a call is followed by some that do nothing. */
#define PADDING_INSTRUCTIONS 3
#define WORD ARCH_WORD_BYTES

static GPtrArray *name_stub(struct hotspot *jvm, const char *name)
{
	struct frame frame = { .function = name, .module = FRAME_GENERATED, .plumbing = true };
	GPtrArray *frames = g_ptr_array_new();

	g_ptr_array_add(frames, (void *)vm_keep_frame(&jvm->vm, frame));
	return frames;
}

/* A frame with more than a call's own push ends in the caller's fp and the return address. */
static struct rule rule_of_size(uint64_t frame_bytes)
{
	return (struct rule){ .kind = RULE_SP,
			      .cfa_offset = frame_bytes,
			      .fp_words = frame_bytes > ARCH_CALL_PUSH_BYTES ? -2 : 0,
			      .flags = frame_bytes ? 0 : RULE_FLAG_LINKED };
}

/* Whether the code is about to return, and how much is then left of its frame. */
static bool is_in_epilogue(const struct hotspot *jvm, uint64_t address, uint64_t *left_bytes)
{
	struct instruction next;

	*left_bytes = ARCH_CALL_PUSH_BYTES;
	for (int i = 0; i < EPILOGUE_INSTRUCTIONS && hotspot_decode(jvm, address, &next); i++) {
		if (next.operation == OP_RETURN)
			return true;
		if (next.operation == OP_POP_FP && !i)
			*left_bytes += next.value;
		else if (next.operation != OP_OTHER && next.operation != OP_BRANCH)
			break;
		address += next.size_bytes;
	}
	return false;
}

/* What was pushed for a call is popped right after it. */
static uint64_t spilled_bytes(const struct hotspot *jvm, uint64_t return_address)
{
	struct instruction next;

	for (int i = 0; i <= PADDING_INSTRUCTIONS && hotspot_decode(jvm, return_address, &next);
	     i++) {
		if (next.operation == OP_MOVE_SP && next.value == ARCH_HOTSPOT_SPILL_BYTES)
			return next.value;
		if (next.operation != OP_OTHER)
			break;
		return_address += next.size_bytes;
	}
	return 0;
}

/* A stub with no frame of its own size keeps a frame pointer, as the call stub does. */
static struct rule rule_of_blob(const struct hotspot *jvm, uint64_t blob, uint64_t frame,
				const char *name)
{
	uint64_t words = hotspot_get(jvm, blob, BLOB_FRAME_WORDS), address = frame & ~FRAME_EXACT;
	uint64_t left_bytes;

	if (!strcmp(name, "Interpreter"))
		return (struct rule){ .kind = RULE_INTERPRETED };
	if (frame & FRAME_EXACT && is_in_epilogue(jvm, address, &left_bytes))
		return rule_of_size(left_bytes);
	if (!strcmp(name, "vtable chunks"))
		return rule_of_size(ARCH_CALL_PUSH_BYTES);
	if (!words || words > MOST_FRAME_WORDS)
		return (struct rule){ .kind = strstr(name, "dapters") ? RULE_CUT : RULE_FP,
				      .cfa_offset = 2 * WORD,
				      .fp_words = -2 };
	if (!(frame & FRAME_EXACT))
		return rule_of_size(words * WORD + spilled_bytes(jvm, address + 1));
	if (address - hotspot_code_start(jvm, blob) < hotspot_get(jvm, blob, BLOB_FRAME_COMPLETE))
		return (struct rule){ .kind = RULE_CUT };
	return rule_of_size(words * WORD);
}

/*
 * To discard a method that is on a stack, the JVM points the frame's return address at a handler.
 */
static bool is_deoptimized(const struct hotspot *jvm, uint64_t blob, uint64_t frame)
{
	return frame + 1 == hotspot_get_address(jvm, blob, COMPILED_DEOPTIMIZER, blob) ||
	       frame + 1 == hotspot_get_address(jvm, blob, COMPILED_HANDLE_DEOPTIMIZER, blob);
}

static GPtrArray *frames_of(struct hotspot *jvm, uint64_t label)
{
	if (!jvm->codes)
		jvm->codes =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	return g_hash_table_lookup(jvm->codes, GSIZE_TO_POINTER(label));
}

static uint32_t check_of(const struct hotspot *jvm, uint64_t blob, uint64_t address)
{
	return guard_check(hotspot_get(jvm, blob, COMPILED_NUMBER),
			   remote_word(jvm->vm.memory, address + 1));
}

bool hotspot_explain_code(struct vm *vm, uint64_t frame, struct rule *rule, struct guard *guard)
{
	struct hotspot *jvm = (struct hotspot *)vm;
	uint64_t address = frame & ~FRAME_EXACT, blob, label = frame;
	g_autofree char *name = NULL;
	bool is_method;

	if (!hotspot_is_known(jvm))
		return false;
	/* With its memory gone, a guess by the frame pointer would lead astray. */
	*rule = (struct rule){ .kind = RULE_NONE };
	if (!hotspot_find_blob(jvm, address, &blob))
		return !hotspot_get(jvm, 0, CODE_HEAPS);
	name = hotspot_blob_name(jvm, blob);
	if (!name)
		return true;
	*rule = rule_of_blob(jvm, blob, frame, name);
	is_method = g_str_has_suffix(name, "nmethod");
	if (is_method) {
		if (is_deoptimized(jvm, blob, frame))
			*rule = (struct rule){ .kind = RULE_REDIRECT,
					       .cfa_offset =
						       hotspot_get(jvm, blob, COMPILED_SAVED_PC) };
		rule->flags |= RULE_FLAG_GUARDED;
		guard->distance = address - blob - hotspot_at(jvm, COMPILED_NUMBER);
		guard->check = check_of(jvm, blob, address);
		label = versioned_label(frame, guard->check);
	}
	if (!frames_of(jvm, label) && g_hash_table_size(jvm->codes) >= MOST_LABELS)
		g_hash_table_remove_all(jvm->codes);
	if (!frames_of(jvm, label))
		g_hash_table_insert(jvm->codes, GSIZE_TO_POINTER(label),
				    is_method ? hotspot_scopes_at(jvm, blob, address)
					      : name_stub(jvm, name));
	return true;
}

static uint64_t label_of(const struct code_address *place)
{
	return place->address | (place->exact ? FRAME_EXACT : 0);
}

static bool exits_monitor(struct hotspot *jvm, const struct code_address *callee)
{
	g_autoptr(GArray) native = g_array_new(false, false, sizeof(struct frame));
	const GPtrArray *stub = callee->module ? NULL : frames_of(jvm, label_of(callee));

	if (stub)
		return patterns_match("*monitorexit*",
				      ((const struct frame *)stub->pdata[0])->function);
	if (!callee->module)
		return false;
	space_name_functions(jvm->vm.space, callee, 1, native);
	return frame_is_function(
		&g_array_index(native, struct frame, 0),
		"SharedRuntime::*monitor_unlocking* SharedRuntime::monitor_exit* "
		"ObjectSynchronizer::*exit* *Synchronizer::exit ObjectMonitor::exit*");
}

/* These are kept beside the label's other frames, with FRAME_METHOD added to the key. */
static GPtrArray *frames_of_unlock(struct hotspot *jvm, uint64_t label)
{
	uint64_t address = label % (1ULL << FRAME_ADDRESS_BITS), blob;
	GPtrArray *frames = frames_of(jvm, label | FRAME_METHOD);

	if (frames || !hotspot_find_blob(jvm, address, &blob) || !blob ||
	    versioned_label(address, check_of(jvm, blob, address)) != label)
		return frames;
	frames = hotspot_scopes_of_unlock(jvm, blob, address + 1);
	g_hash_table_insert(jvm->codes, GSIZE_TO_POINTER(label | FRAME_METHOD), frames);
	return frames;
}

bool hotspot_name_code(struct vm *vm, const struct code_address *place,
		       const struct code_address *callee, GPtrArray *frames)
{
	struct hotspot *jvm = (struct hotspot *)vm;
	uint64_t label = label_of(place);
	struct guard guard;
	struct rule rule;
	GPtrArray *known;

	if (label & FRAME_METHOD) {
		g_ptr_array_add(frames, (void *)hotspot_interpreted_frame(jvm, label));
		return true;
	}
	/* Its rule may have outlasted its names. */
	if (!frames_of(jvm, label))
		hotspot_explain_code(vm,
				     label % (1ULL << FRAME_ADDRESS_BITS) | (label & FRAME_EXACT),
				     &rule, &guard);
	known = label & FRAME_VERSIONED && callee && exits_monitor(jvm, callee)
			? frames_of_unlock(jvm, label)
			: frames_of(jvm, label);
	if (known)
		g_ptr_array_extend(frames, known, NULL, NULL);
	else if (label & FRAME_VERSIONED)
		g_ptr_array_add(frames, (void *)hotspot_method_frame(jvm, 0, NO_BYTECODE, false));
	return frames->len;
}
