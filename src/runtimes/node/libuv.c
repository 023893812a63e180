/*
 * The offsets here are those of uv.h, whose structures keep their layout throughout libuv 1. Each
 * list is a ring of links, and a link is the address of the next and then that of the previous.
 */
#include "runtimes/node/libuv.h"

#include "bpf/abi/arch.h"
#include "symbols/arch.h"

#define MODULES "libuv.so* libnode.*"
#define WORD 8
/* The variables of threadpool.c lie together, and no further than this from any one of them. */
#define NEIGHBOURS_BYTES 256
/* A shared libuv has about 2 KB of variables. More are those of a program that has it inside. */
#define MOST_STATICS_BYTES 8192
/* This is MAX_THREADPOOL_SIZE. */
#define MOST_THREADS 1024
/* Node makes its timer before any socket, so it is among the first. */
#define MOST_HANDLES 64

#define LOOP_HANDLES 16
#define LOOP_REQUEST_COUNT 32
#define LOOP_FINISHED 120
#define HANDLE_LOOP 8
#define HANDLE_TYPE 16
#define HANDLE_LINK 32
#define TYPE_TIMER 13
#define TIMER_CALLBACK 96

/* These are in a struct uv__work, which each kind of request has somewhere in itself. */
#define WORK_LOOP 16
#define WORK_LINK 24
#define REQUEST_TYPE 8
#define FS_OPERATION 64
#define WORK_FUNCTION 72

enum request_type {
	TYPE_FS = 6,
	TYPE_WORK,
	TYPE_GETADDRINFO,
	TYPE_GETNAMEINFO,
	TYPE_RANDOM
};

static const struct {
	enum request_type type;
	uint32_t loop_offset;
	uint32_t work_offset;
	const char *function;
} kinds[] = {
	{ TYPE_WORK, 64, 88, "uv_queue_work" },
	{ TYPE_GETADDRINFO, 64, 72, "uv_getaddrinfo" },
	{ TYPE_GETNAMEINFO, 64, 72, "uv_getnameinfo" },
	{ TYPE_RANDOM, 64, 104, "uv_random" },
	{ TYPE_FS, 72, 336, "uv_fs" },
};

/* These are in the order of enum uv_fs_type. */
static const char *const fs_functions[] = {
	"uv_fs",	  "uv_fs_open",	     "uv_fs_close",   "uv_fs_read",	"uv_fs_write",
	"uv_fs_sendfile", "uv_fs_stat",	     "uv_fs_lstat",   "uv_fs_fstat",	"uv_fs_ftruncate",
	"uv_fs_utime",	  "uv_fs_futime",    "uv_fs_access",  "uv_fs_chmod",	"uv_fs_fchmod",
	"uv_fs_fsync",	  "uv_fs_fdatasync", "uv_fs_unlink",  "uv_fs_rmdir",	"uv_fs_mkdir",
	"uv_fs_mkdtemp",  "uv_fs_rename",    "uv_fs_scandir", "uv_fs_link",	"uv_fs_symlink",
	"uv_fs_readlink", "uv_fs_chown",     "uv_fs_fchown",  "uv_fs_realpath", "uv_fs_copyfile",
	"uv_fs_lchown",	  "uv_fs_opendir",   "uv_fs_readdir", "uv_fs_closedir", "uv_fs_statfs",
	"uv_fs_mkstemp",  "uv_fs_lutime",
};

bool libuv_open(struct space *space, struct libuv *libuv)
{
	uint64_t function = space_find_export_of(space, MODULES, "uv_queue_work");
	const struct module *module = space_locate(space, function).module;
	uint64_t variable = module ? space_find_symbol(space, module, "slow_io_pending_wq") : 0;

	*libuv = (struct libuv){ .space = space };
	if (variable) {
		libuv->statics = variable - NEIGHBOURS_BYTES;
		libuv->statics_bytes = 2 * NEIGHBOURS_BYTES;
		libuv->default_loop = space_find_symbol(space, module, "default_loop_struct");
	} else if (module) {
		libuv->statics = space_find_bss(space, module, &libuv->statics_bytes);
	}
	return libuv->statics && libuv->statics_bytes <= MOST_STATICS_BYTES;
}

static bool is_static(const struct libuv *libuv, uint64_t address)
{
	return address - libuv->statics < libuv->statics_bytes;
}

/* Returns 0 unless the next link leads back, which it may not while the list changes. */
static uint64_t next_link(struct remote *memory, uint64_t link)
{
	uint64_t next = remote_word(memory, link), previous = remote_word(memory, link + WORD);

	/* Most words that are tried are no links, and following one costs a read of the process. */
	if (!previous || (next | previous) % WORD)
		return 0;
	return next && remote_word(memory, next + WORD) == link ? next : 0;
}

static const char *name_fs_request(struct remote *memory, uint64_t request)
{
	uint64_t operation = remote_number(memory, request + FS_OPERATION, sizeof(uint32_t));

	return fs_functions[operation < G_N_ELEMENTS(fs_functions) ? operation : 0];
}

/* A request names its loop twice, and the distance between the two tells its kind. */
static bool read_request(struct remote *memory, uint64_t link, struct libuv_request *request)
{
	uint64_t work = link - WORK_LINK, loop = remote_word(memory, work + WORK_LOOP);

	/* A request that has run has lost its function. */
	if (!loop || !remote_word(memory, work))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		uint64_t address = work - kinds[i].work_offset;
		enum request_type type = kinds[i].type;

		if (remote_number(memory, address + REQUEST_TYPE, sizeof(uint32_t)) != type ||
		    remote_word(memory, address + kinds[i].loop_offset) != loop)
			continue;
		*request = (struct libuv_request){
			.address = address,
			.loop = loop,
			.function = type == TYPE_FS ? name_fs_request(memory, address)
						    : kinds[i].function,
			.work = type == TYPE_WORK ? remote_word(memory, address + WORK_FUNCTION)
						  : 0,
			.is_lookup = type == TYPE_GETADDRINFO || type == TYPE_GETNAMEINFO,
		};
		return true;
	}
	return false;
}

/*
 * Reads the requests from a static link up to the next static one. That is the whole of a queue, or
 * the part of it on one side of the marker that stands for the lookups.
 */
static void read_run(const struct libuv *libuv, struct remote *memory, uint64_t head, uint32_t most,
		     GArray *requests)
{
	struct libuv_request request;

	for (uint64_t link = next_link(memory, head);
	     link && !is_static(libuv, link) && requests->len < most;
	     link = next_link(memory, link)) {
		if (!read_request(memory, link, &request) || head == request.loop + LOOP_FINISHED)
			return;
		g_array_append_val(requests, request);
	}
}

uint64_t libuv_read_queue(const struct libuv *libuv, struct remote *memory, uint32_t most,
			  GArray *requests)
{
	uint64_t loop;

	for (uint64_t at = libuv->statics; is_static(libuv, at); at += WORD)
		read_run(libuv, memory, at, most, requests);
	if (requests->len < most)
		return requests->len;
	/*
	 * The loop's count is a little too high, as it has those that run, and writes to sockets.
	 */
	loop = g_array_index(requests, struct libuv_request, 0).loop;
	return MAX(most, remote_number(memory, loop + LOOP_REQUEST_COUNT, sizeof(uint32_t)));
}

/* On x86-64, a thread's control block begins with its own address. */
static bool may_be_thread(struct remote *memory, uint64_t thread)
{
	uint64_t first;

	return !(thread % WORD) && remote_read(memory, thread, &first, sizeof(first)) &&
	       (ARCH_CONTROL_BLOCK_IS_BELOW || first == thread);
}

static bool read_thread_array(const struct libuv *libuv, struct remote *memory, uint64_t array,
			      uint64_t count, GArray *threads)
{
	for (uint64_t i = 0; i < count && count <= MOST_THREADS; i++) {
		uint64_t thread = remote_word(memory, array + i * WORD);

		/* An empty list begins with its own address too. */
		if (is_static(libuv, thread) || !may_be_thread(memory, thread)) {
			g_array_set_size(threads, 0);
			break;
		}
		g_array_append_val(threads, thread);
	}
	return threads->len;
}

/* The pointer `threads` is just before `nthreads` or just after it, as the compiler pleases. */
void libuv_read_threads(const struct libuv *libuv, struct remote *memory, GArray *threads)
{
	for (uint64_t at = libuv->statics; is_static(libuv, at); at += WORD) {
		uint64_t array = remote_word(memory, at);
		uint64_t after = remote_number(memory, at + WORD, sizeof(uint32_t));
		uint64_t before = remote_number(memory, at - sizeof(uint32_t), sizeof(uint32_t));

		if (array && (read_thread_array(libuv, memory, array, after, threads) ||
			      read_thread_array(libuv, memory, array, before, threads)))
			return;
	}
}

static uint64_t find_timer_of(struct remote *memory, uint64_t loop, uint64_t callback)
{
	uint64_t link = loop + LOOP_HANDLES;

	for (int i = 0; i < MOST_HANDLES && (link = next_link(memory, link)); i++) {
		uint64_t handle = link - HANDLE_LINK;

		if (remote_word(memory, handle + HANDLE_LOOP) != loop)
			break;
		if (remote_number(memory, handle + HANDLE_TYPE, sizeof(uint32_t)) == TYPE_TIMER &&
		    remote_word(memory, handle + TIMER_CALLBACK) == callback)
			return handle;
	}
	return 0;
}

/* One variable points to the default loop, which is another. */
uint64_t libuv_find_timer(struct libuv *libuv, struct remote *memory, uint64_t callback)
{
	for (uint64_t at = libuv->statics; !libuv->default_loop && is_static(libuv, at);
	     at += WORD) {
		uint64_t loop = remote_word(memory, at);

		if (is_static(libuv, loop) && find_timer_of(memory, loop, callback))
			libuv->default_loop = loop;
	}
	return libuv->default_loop ? find_timer_of(memory, libuv->default_loop, callback) : 0;
}
