#include "lockevents.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/mount.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RING_BYTES (64UL * 1024)
#define MAX_LOCKS 64
/* The flags of contention_begin. A mutex that spins has both. */
#define LCB_F_SPIN 0x01
#define LCB_F_MUTEX 0x20

/* PERF_SAMPLE_TIME and PERF_SAMPLE_RAW. */
struct __attribute__((packed)) sample {
	struct perf_event_header header;
	uint64_t time_ns;
	uint32_t raw_bytes;
	uint16_t tracepoint;
	uint8_t common_fields[6];
	uint64_t address;
	uint32_t flags; /* of a begin */
};

/* An rt-mutex starts with a raw spinlock, so one address can be two locks. */
struct lock_waits {
	uint64_t address;
	bool is_spinlock;
	uint64_t total_ns;
	uint64_t count;
};

/* Each thread has its own, so that measuring shares no memory. */
struct reader {
	struct reader *next;
	struct perf_event_mmap_page *ring;
	uint64_t open_address; /* of the lock being waited for, or 0 */
	uint64_t open_ns;
	bool open_is_spinlock;
	bool in_inner_spin; /* at open_address */
	struct lock_waits locks[MAX_LOCKS];
};

static int begin_id, end_id; /* 0 if unknown */
static struct reader *_Atomic readers;
static _Thread_local struct reader *own_reader;

static int read_id(int tracefs_fd, const char *path)
{
	int fd = openat(tracefs_fd, path, O_RDONLY | O_CLOEXEC);
	char text[16] = { 0 };
	ssize_t size_bytes;

	if (fd < 0)
		return 0;
	size_bytes = read(fd, text, sizeof(text) - 1);
	close(fd);
	return size_bytes > 0 ? (int)strtol(text, NULL, 10) : 0;
}

/* The mount is attached nowhere, and goes with its descriptor. */
static void find_ids(void)
{
	int context_fd = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	int tracefs_fd;

	if (context_fd < 0)
		return;
	syscall(SYS_fsconfig, context_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
	tracefs_fd = (int)syscall(SYS_fsmount, context_fd, FSMOUNT_CLOEXEC, 0);
	close(context_fd);
	if (tracefs_fd < 0)
		return;
	begin_id = read_id(tracefs_fd, "events/lock/contention_begin/id");
	end_id = read_id(tracefs_fd, "events/lock/contention_end/id");
	close(tracefs_fd);
}

static int open_event(int id)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_TRACEPOINT,
					.config = (uint64_t)id,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_RAW };
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

	workload_check(fd < 0 ? errno : 0, "open a tracepoint of the kernel's locks");
	return fd;
}

static struct reader *reader_create(void)
{
	struct reader *reader = calloc(1, sizeof(*reader));
	int end_fd = open_event(end_id);

	if (!reader)
		abort();
	reader->ring = mmap(NULL, (size_t)getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE,
			    MAP_SHARED, end_fd, 0);
	workload_check(reader->ring == MAP_FAILED ? errno : 0, "map a ring for perf");
	workload_check(ioctl(open_event(begin_id), PERF_EVENT_IOC_SET_OUTPUT, end_fd) ? errno : 0,
		       "send both tracepoints to one ring");
	reader->next = atomic_exchange(&readers, reader);
	return reader;
}

/* When the table is full, the lock least waited for makes room. */
static void locks_add(struct lock_waits *locks, struct lock_waits waits)
{
	struct lock_waits *least = locks;

	for (struct lock_waits *lock = locks; lock < locks + MAX_LOCKS; lock++) {
		if (lock->address == waits.address && lock->is_spinlock == waits.is_spinlock) {
			lock->total_ns += waits.total_ns;
			lock->count += waits.count;
			return;
		}
		if (lock->total_ns < least->total_ns)
			least = lock;
	}
	*least = waits;
}

/* A mutex begins again as it goes from spinning to sleeping. A wait inside another is left out. */
static void reader_begin(struct reader *reader, const struct sample *sample)
{
	bool is_spinlock = (sample->flags & (LCB_F_SPIN | LCB_F_MUTEX)) == LCB_F_SPIN;

	if (!reader->open_address) {
		reader->open_address = sample->address;
		reader->open_ns = sample->time_ns;
		reader->open_is_spinlock = is_spinlock;
	}
	if (sample->address == reader->open_address)
		reader->in_inner_spin = is_spinlock && !reader->open_is_spinlock;
}

static void reader_end(struct reader *reader, const struct sample *sample)
{
	if (sample->address != reader->open_address)
		return;
	if (reader->in_inner_spin) {
		reader->in_inner_spin = false;
		return;
	}
	locks_add(reader->locks, (struct lock_waits){ .address = sample->address,
						      .is_spinlock = reader->open_is_spinlock,
						      .total_ns = sample->time_ns - reader->open_ns,
						      .count = 1 });
	reader->open_address = 0;
}

static void reader_drain(struct reader *reader)
{
	const char *data = (const char *)reader->ring + reader->ring->data_offset;
	uint64_t head = __atomic_load_n(&reader->ring->data_head, __ATOMIC_ACQUIRE);
	struct sample sample;

	for (uint64_t tail = reader->ring->data_tail; tail < head; tail += sample.header.size) {
		size_t offset = tail % RING_BYTES;
		size_t first_bytes = MIN(sizeof(sample), RING_BYTES - offset);

		memcpy(&sample, data + offset, first_bytes);
		memcpy((char *)&sample + first_bytes, data, sizeof(sample) - first_bytes);
		if (sample.header.type != PERF_RECORD_SAMPLE)
			reader->open_address = 0;
		else if (sample.tracepoint == begin_id)
			reader_begin(reader, &sample);
		else
			reader_end(reader, &sample);
	}
	__atomic_store_n(&reader->ring->data_tail, head, __ATOMIC_RELEASE);
	/* The thread is in user space, so a wait that is still open has lost its end. */
	reader->open_address = 0;
}

void lockevents_start(void)
{
	find_ids();
	/*
	 * The first opening is slow, and the threads would queue behind it on perf's own mutexes.
	 */
	lockevents_update();
}

void lockevents_update(void)
{
	if (!begin_id || !end_id)
		return;
	if (!own_reader)
		own_reader = reader_create();
	reader_drain(own_reader);
}

const char *lockevents_facts(void)
{
	static char facts[128];
	struct lock_waits locks[MAX_LOCKS] = { 0 };
	struct lock_waits most = { 0 };

	if (!readers)
		return "";
	for (const struct reader *reader = readers; reader; reader = reader->next) {
		for (int i = 0; i < MAX_LOCKS && reader->locks[i].address; i++)
			locks_add(locks, reader->locks[i]);
	}
	for (int i = 0; i < MAX_LOCKS; i++) {
		if (locks[i].total_ns > most.total_ns)
			most = locks[i];
	}
	snprintf(facts, sizeof(facts), " perf_waits=%" PRIu64 " perf_wait_ns=%" PRIu64, most.count,
		 most.total_ns);
	return facts;
}
