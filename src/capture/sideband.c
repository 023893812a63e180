/*
 * Opens a dummy perf event on each CPU, which counts nothing but gets the side-band records. Each
 * CPU has a ring of its own, so a drain copies the records out of all, and sorts them by time.
 */
#include "capture/sideband.h"

#include <errno.h>
#include <linux/limits.h>
#include <linux/perf_event.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/kernel_clock.h"
#include "capture/perf_clock.h"

/* Room for some 1,000 records, in a quarter of what perf_event_mlock_kb allows each CPU. */
#define RING_PAGES 32
#define MIN_RING_PAGES 4
#define SNAPSHOT_ATTEMPTS 8

/* The layouts of perf_event_open(2). Every record ends in its time. */
struct mmap2_record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t address, size_bytes, file_offset;
	uint32_t major, minor;
	uint64_t inode, inode_generation;
	uint32_t protection, flags;
	char path[PATH_MAX + sizeof(uint64_t)];
};

union record {
	struct perf_event_header header;
	struct mmap2_record mmap2;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
	} comm;
	struct {
		struct perf_event_header header;
		uint32_t pid, parent_pid, tid, parent_tid;
	} task;
};

struct ring {
	int fd;
	struct perf_event_mmap_page *control; /* NULL while the CPU is offline */
	size_t mapped_bytes;
	uint64_t head; /* as of the last snapshot */
	uint64_t enabled_ns;
};

struct sideband {
	int epoll_fd;
	int cpus;
	struct ring *rings;
	GArray *events; /* taken from the rings, and not yet handed over; they own their paths */
};

static int open_event(int cpu)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		/* wakeup_events would count only samples, and there are none. */
		.watermark = 1,
		.wakeup_watermark = 1,
	};

	return syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* Other perf users share the allowance of locked memory, so make do with less if need be. */
static bool map_ring(struct ring *ring)
{
	for (size_t pages = RING_PAGES; pages >= MIN_RING_PAGES; pages /= 2) {
		size_t size_bytes = (pages + 1) * getpagesize();
		void *memory =
			mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);

		if (memory != MAP_FAILED) {
			ring->control = memory;
			ring->mapped_bytes = size_bytes;
			return true;
		}
	}
	return false;
}

static void close_ring(struct ring *ring)
{
	if (!ring->control)
		return;
	munmap(ring->control, ring->mapped_bytes);
	close(ring->fd);
	ring->control = NULL;
}

/* A CPU that is offline is no failure, and its ring stays closed. */
static bool open_ring(struct sideband *sideband, int cpu, GError **error)
{
	struct epoll_event readable = { .events = EPOLLIN };
	struct ring *ring = &sideband->rings[cpu];
	int code;

	*ring = (struct ring){ .fd = open_event(cpu) };
	code = errno;
	if (ring->fd < 0 && code == ENODEV)
		return true;
	if (ring->fd < 0)
		return fail(error, "cannot follow processes' mappings: perf_event_open: %s; %s",
			    g_strerror(code),
			    code == EMFILE ? "raise ulimit -n"
			    : code == EACCES || code == EPERM
				    ? "run as root, or with CAP_PERFMON and the sysctl "
				      "kernel.perf_event_paranoid at 2 or less"
				    : "use a kernel with CONFIG_PERF_EVENTS");
	if (!map_ring(ring)) {
		code = errno;
		close(ring->fd);
		return fail(error,
			    "cannot map a perf buffer: %s; raise ulimit -l or "
			    "kernel.perf_event_mlock_kb",
			    g_strerror(code));
	}
	if (epoll_ctl(sideband->epoll_fd, EPOLL_CTL_ADD, ring->fd, &readable)) {
		code = errno;
		close_ring(ring);
		return fail(error,
			    "cannot watch a perf buffer: %s; raise fs.epoll.max_user_watches",
			    g_strerror(code));
	}
	return true;
}

static void clear_event(void *element)
{
	g_free((char *)((struct sideband_event *)element)->mapping.path);
}

static GArray *events_create(void)
{
	GArray *events = g_array_new(false, false, sizeof(struct sideband_event));

	g_array_set_clear_func(events, clear_event);
	return events;
}

struct sideband *sideband_create(GError **error)
{
	int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	struct sideband *sideband;

	if (epoll_fd < 0) {
		(void)fail(error, "cannot follow processes' mappings: %s; raise ulimit -n",
			   g_strerror(errno));
		return NULL;
	}
	sideband = g_new(struct sideband, 1);
	sideband->epoll_fd = epoll_fd;
	sideband->cpus = get_nprocs_conf();
	sideband->rings = g_new0(struct ring, sideband->cpus);
	sideband->events = events_create();
	for (int cpu = 0; cpu < sideband->cpus; cpu++) {
		if (!open_ring(sideband, cpu, error)) {
			sideband_destroy(sideband);
			return NULL;
		}
	}
	return sideband;
}

void sideband_destroy(struct sideband *sideband)
{
	if (!sideband)
		return;
	for (int cpu = 0; cpu < sideband->cpus; cpu++)
		close_ring(&sideband->rings[cpu]);
	close(sideband->epoll_fd);
	g_array_unref(sideband->events);
	g_free(sideband->rings);
	g_free(sideband);
}

int sideband_fd(const struct sideband *sideband)
{
	return sideband->epoll_fd;
}

static void add_loss(GArray *events, uint64_t time_ns)
{
	struct sideband_event loss = { .kind = SIDEBAND_LOST, .time_ns = time_ns };

	g_array_append_val(events, loss);
}

static struct mapping mapping_of(const struct mmap2_record *record)
{
	return (struct mapping){
		.start = record->address,
		.end = record->address + record->size_bytes,
		.file_offset = record->file_offset,
		.device = makedev(record->major, record->minor),
		.inode = record->inode,
		.path = g_strndup(record->path, PATH_MAX),
	};
}

/* The kernel gives 0 for a task outside our PID namespace, and -1 for one that is reaped. */
static bool is_visible(uint32_t id)
{
	return (int32_t)id > 0;
}

static void add_record(GArray *events, const union record *record, uint64_t time_ns)
{
	struct sideband_event event = { .time_ns = time_ns };

	switch (record->header.type) {
	case PERF_RECORD_MMAP2:
		event.kind = SIDEBAND_MAP;
		event.pid = record->mmap2.pid;
		event.tid = record->mmap2.tid;
		event.mapping = mapping_of(&record->mmap2);
		break;
	case PERF_RECORD_COMM:
		if (!(record->header.misc & PERF_RECORD_MISC_COMM_EXEC))
			return;
		event.kind = SIDEBAND_EXEC;
		event.pid = record->comm.pid;
		event.tid = record->comm.tid;
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		event.kind =
			record->header.type == PERF_RECORD_FORK ? SIDEBAND_FORK : SIDEBAND_EXIT;
		event.pid = record->task.pid;
		event.tid = record->task.tid;
		event.parent_pid =
			is_visible(record->task.parent_pid) ? record->task.parent_pid : 0;
		break;
	case PERF_RECORD_LOST:
		add_loss(events, time_ns);
		return;
	default:
		return;
	}
	if (is_visible(event.pid))
		g_array_append_val(events, event);
	else
		clear_event(&event);
}

static void copy_out(const struct ring *ring, uint64_t position, void *to, size_t size_bytes)
{
	const char *data = (const char *)ring->control + ring->control->data_offset;
	uint64_t offset = position % ring->control->data_size;
	size_t first_bytes = MIN(size_bytes, ring->control->data_size - offset);

	memcpy(to, data + offset, first_bytes);
	memcpy((char *)to + first_bytes, data, size_bytes - first_bytes);
}

static uint64_t current_head(const struct ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

static void take_records(struct ring *ring, GArray *events)
{
	uint64_t tail = ring->control->data_tail, time_ns = 0;
	bool full = ring->control->data_size - (ring->head - tail) < sizeof(union record);
	union record record;

	for (; tail < ring->head; tail += record.header.size) {
		copy_out(ring, tail, &record.header, sizeof(record.header));
		if (record.header.size < sizeof(record.header))
			break;
		copy_out(ring, tail, &record, MIN(record.header.size, sizeof(record)));
		copy_out(ring, tail + record.header.size - sizeof(time_ns), &time_ns,
			 sizeof(time_ns));
		add_record(events, &record, time_ns);
	}
	__atomic_store_n(&ring->control->data_tail, ring->head, __ATOMIC_RELEASE);
	/* The kernel tells of a loss only with the CPU's next record, which may never come. */
	if (full)
		add_loss(events, time_ns);
}

/*
 * Heads read one after another could include an exec but not the fork that came just before it on
 * another CPU. Two equal readings in a row are a picture of one instant.
 */
static void snapshot_heads(struct sideband *sideband)
{
	bool moved = true;

	for (int attempt = 0; moved && attempt < SNAPSHOT_ATTEMPTS; attempt++) {
		moved = false;
		for (int cpu = 0; cpu < sideband->cpus; cpu++) {
			struct ring *ring = &sideband->rings[cpu];
			uint64_t head = ring->control ? current_head(ring) : ring->head;

			moved = moved || head != ring->head;
			ring->head = head;
		}
	}
}

static void take_all_records(struct sideband *sideband)
{
	snapshot_heads(sideband);
	for (int cpu = 0; cpu < sideband->cpus; cpu++)
		if (sideband->rings[cpu].control)
			take_records(&sideband->rings[cpu], sideband->events);
}

static int compare_times(const void *left, const void *right)
{
	const struct sideband_event *a = left, *b = right;

	return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

/* Polling a perf event clears its readiness, so the descriptor needs no attention here. */
void sideband_drain(struct sideband *sideband, sideband_handler handle, void *context)
{
	g_autoptr(GArray) events = NULL;

	take_all_records(sideband);
	if (!sideband->events->len)
		return;
	events = sideband->events;
	sideband->events = events_create();
	g_array_sort(events, compare_times); /* This sort is stable. */
	for (guint i = 0; i < events->len; i++)
		handle(context, &g_array_index(events, struct sideband_event, i));
}

void sideband_follow_cpus(struct sideband *sideband)
{
	for (int cpu = 0; cpu < sideband->cpus; cpu++) {
		struct ring *ring = &sideband->rings[cpu];

		if (ring->control) {
			if (perf_clock_has_advanced(ring->fd, &ring->enabled_ns))
				continue;
			take_all_records(sideband);
			close_ring(ring);
		}
		/* The CPU has been running unwatched. */
		if (open_ring(sideband, cpu, NULL) && ring->control)
			add_loss(sideband->events, kernel_clock_now_ns());
	}
}
