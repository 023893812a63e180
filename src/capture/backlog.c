#include "capture/backlog.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define PAUSE_MS 5
#define MOST_RINGS 4
#define MOST_BYTES (256U << 20)

struct backlog {
	struct control *control;
	size_t ring_bytes;
	void (*consume)(void *context);
	void *context;

	GThread *thread;     /* NULL if there can be none: the ring is then left to fill */
	int stop_fd;	     /* not a futex, whose waits another lockprof would report */
	GByteArray *records; /* each is a uint64_t with its size, then itself, padded to that */
	size_t copy_bytes;
};

static size_t padded(size_t size_bytes)
{
	return (size_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

static bool is_full(const struct backlog *backlog)
{
	return backlog->records->len >= MIN(MOST_RINGS * backlog->ring_bytes, MOST_BYTES);
}

static void *run(void *data)
{
	struct backlog *backlog = data;
	struct pollfd stop = { .fd = backlog->stop_fd, .events = POLLIN };

	while (poll(&stop, 1, PAUSE_MS) <= 0 && !is_full(backlog))
		backlog->consume(backlog->context);
	return NULL;
}

void backlog_start(struct backlog **backlog, struct control *control, size_t ring_bytes,
		   void (*consume)(void *context), void *context)
{
	*backlog = g_new(struct backlog, 1);
	**backlog = (struct backlog){ .control = control,
				      .ring_bytes = ring_bytes,
				      .consume = consume,
				      .context = context,
				      .stop_fd = eventfd(0, EFD_CLOEXEC),
				      .records = g_byte_array_new() };
	if ((*backlog)->stop_fd >= 0)
		(*backlog)->thread = g_thread_try_new("backlog", run, *backlog, NULL);
}

int backlog_add(struct backlog *backlog, const void *record, size_t size_bytes)
{
	uint64_t size = size_bytes;

	g_byte_array_append(backlog->records, (const void *)&size, sizeof(size));
	g_byte_array_append(backlog->records, record, size_bytes);
	g_byte_array_set_size(backlog->records, padded(backlog->records->len));
	if (((const struct record_header *)record)->kind == RECORD_COPY) {
		backlog->copy_bytes += size_bytes;
		backlog->control->backlog_fill = backlog->copy_bytes * 64 / backlog->ring_bytes;
	}
	return is_full(backlog) ? -ENOSPC : 0;
}

void backlog_finish(struct backlog **owner,
		    int (*handle)(void *context, void *record, size_t size_bytes))
{
	struct backlog *backlog = *owner;

	if (backlog->thread) {
		eventfd_write(backlog->stop_fd, 1);
		g_thread_join(backlog->thread);
	}
	if (backlog->stop_fd >= 0)
		close(backlog->stop_fd);
	*owner = NULL;
	for (size_t at = 0; at < backlog->records->len;) {
		uint64_t *size = (void *)(backlog->records->data + at);

		handle(backlog->context, size + 1, *size);
		at += sizeof(*size) + padded(*size);
	}
	backlog->control->backlog_fill = 0;
	g_byte_array_unref(backlog->records);
	g_free(backlog);
}
