/*
 * What all virtual machines share. Each runtime's reader is asked whether a process has its
 * machine, and the one that is found is kept in the notes of that address space. Its layout is
 * looked for at each use until it is known, as the machine may still be starting.
 */
#include "runtimes/vm.h"

#include "base/hash.h"
#include "base/kernel_clock.h"
#include "runtimes/runtimes.h"
#include "symbols/arch.h"

/* The size of glibc's thread control block, and of musl's table of keys. */
#define CONTROL_BLOCK_BYTES 2304
#define KEY_TABLE_BYTES 1024
#define MOST_FAILURES 3
/*
 * Failures closer than this count as one, as many events may come during one step of a machine's
 * start.
 */
#define FAILURE_GAP_US 100000
/*
 * One event may take this many reads, which is about a second's worth. Each walk is bounded, but
 * walks nest.
 */
#define MOST_READS 20000000
/* A program that makes up functions without end must not use up lockprof's memory. */
#define MOST_FRAMES 500000

static guint hash_frame(const void *data)
{
	const struct frame *frame = data;

	return hash_text(hash_text(frame->line, frame->function), frame->file);
}

static gboolean frames_equal(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;

	return a->line == b->line && a->inlined == b->inlined && a->plumbing == b->plumbing &&
	       !g_strcmp0(a->function, b->function) && !g_strcmp0(a->file, b->file);
}

static void destroy(void *data)
{
	struct vm *vm = data;

	g_clear_pointer(&vm->memory, remote_destroy);
	g_hash_table_unref(vm->frames);
	g_string_chunk_free(vm->strings);
	vm->reader->destroy(vm);
}

static struct vm *open_any(struct space *space)
{
	FOR_EACH_RUNTIME (runtime) {
		struct vm *vm = runtime->vm_reader ? runtime->vm_reader->open(space) : NULL;

		if (vm) {
			vm->reader = runtime->vm_reader;
			return vm;
		}
	}
	return NULL;
}

/* A machine may come with any library, so each new one is a reason to look again. */
static struct vm *find(struct space *space)
{
	GData **notes = space_notes(space);
	struct vm *vm = g_datalist_get_data(notes, "vm");
	void *modules = GUINT_TO_POINTER(space_count_modules(space));

	if (vm || g_datalist_get_data(notes, "modules searched") == modules)
		return vm;
	g_datalist_set_data(notes, "modules searched", modules);
	vm = open_any(space);
	if (!vm)
		return NULL;
	vm->space = space;
	vm->frames = g_hash_table_new_full(hash_frame, frames_equal, g_free, NULL);
	vm->strings = g_string_chunk_new(4096);
	g_datalist_set_data_full(notes, "vm", vm, destroy);
	return vm;
}

struct vm *vm_of(struct space *space, uint64_t time_ns)
{
	struct vm *vm = space ? find(space) : NULL;

	if (!vm || vm->is_unreadable)
		return NULL;
	if (!vm->memory || time_ns > vm->memory_ns) {
		vm->memory = vm->memory ?: space_open_memory(space);
		space_renew_memory(space, vm->memory);
		vm->memory_ns = kernel_clock_now_ns();
	}
	remote_allow(vm->memory, MOST_READS);
	return vm;
}

const struct vm_layout *vm_layout(struct vm *vm)
{
	if (vm && !vm->layout.kind && !vm->is_unreadable)
		vm->reader->find_layout(vm);
	return vm && vm->layout.kind ? &vm->layout : NULL;
}

void vm_prepare_names(struct vm *vm)
{
	if (!vm->interpreter)
		return;
	space_prepare_names(vm->space, vm->reader->interpreter_function);
	space_prepare_names(vm->space, LIBC_FUNCTION);
}

void vm_give_up(struct vm *vm, const char *name, const char *consequence)
{
	vm->is_unreadable = true;
	space_warn(vm->space, "%s is a version or a build that lockprof cannot read: %s", name,
		   consequence);
}

bool vm_fails_for_good(struct vm *vm)
{
	int64_t now_us = g_get_monotonic_time();

	/* The next try must see new memory. */
	vm->memory_ns = 0;
	if (now_us - vm->failed_us < FAILURE_GAP_US)
		return false;
	vm->failed_us = now_us;
	return ++vm->failures >= MOST_FAILURES;
}

static bool find_word(struct vm *vm, uint64_t start, uint32_t size_bytes, uint64_t wanted)
{
	for (uint32_t offset = 0; offset < size_bytes; offset += sizeof(wanted)) {
		if (remote_word(vm->memory, start + offset) == wanted) {
			vm->layout.slot_offset = offset;
			return true;
		}
	}
	return false;
}

/* glibc has its first keys in the control block itself, before anything else that may match. */
bool vm_find_slot(struct vm *vm, uint64_t block, uint64_t state)
{
	if (ARCH_CONTROL_BLOCK_IS_BELOW) {
		/* glibc tells this to debuggers. */
		uint64_t size = space_find_export(vm->space, "_thread_db_sizeof_pthread");

		vm->layout.block_distance = remote_number(vm->memory, size, sizeof(uint32_t));
		if (!vm->layout.block_distance)
			return false;
	}
	vm->layout.table_offset = NO_FIELD;
	if (find_word(vm, block, CONTROL_BLOCK_BYTES, state))
		return true;
	for (uint32_t offset = 0; offset < CONTROL_BLOCK_BYTES; offset += sizeof(state)) {
		uint64_t table = remote_word(vm->memory, block + offset);

		vm->layout.table_offset = offset;
		if (table && find_word(vm, table, KEY_TABLE_BYTES, state))
			return true;
	}
	return false;
}

const struct frame *vm_keep_frame(struct vm *vm, struct frame frame)
{
	struct frame *kept = g_hash_table_lookup(vm->frames, &frame);

	if (kept)
		return kept;
	if (g_hash_table_size(vm->frames) >= MOST_FRAMES &&
	    strcmp(frame.function, "[unknown]") != 0)
		return vm_keep_frame(vm, (struct frame){ .function = "[unknown]",
							 .module = frame.module,
							 .kind = frame.kind,
							 .plumbing = true });
	frame.function = g_string_chunk_insert_const(vm->strings, frame.function);
	frame.file = frame.file ? g_string_chunk_insert_const(vm->strings, frame.file) : NULL;
	kept = g_memdup2(&frame, sizeof(frame));
	g_hash_table_add(vm->frames, kept);
	return kept;
}

char *vm_name_thread(struct vm *vm, uint64_t thread_pointer)
{
	const struct vm_layout *layout = vm && vm->reader->name_thread ? vm_layout(vm) : NULL;
	uint64_t state =
		layout ? vm_thread_state(layout, thread_pointer, remote_word, vm->memory) : 0;

	return state ? vm->reader->name_thread(vm, state) : NULL;
}

bool vm_read_script(const struct vm_layout *layout, struct remote *memory, uint64_t thread_pointer,
		    struct script *script)
{
	script->depth = 0;
	FOR_EACH_RUNTIME (runtime) {
		const struct vm_reader *reader = runtime->vm_reader;
		uint64_t state =
			reader && reader->kind == layout->kind && reader->read_script
				? vm_thread_state(layout, thread_pointer, remote_word, memory)
				: 0;

		if (state)
			reader->read_script(layout, memory, state, script);
	}
	return script->depth;
}
