/*
 * An iterator can be narrowed to one process or one thread, but only as it is attached. So a scan
 * of the roster attaches one for each process, which costs about as much as passing over a hundred
 * threads of others. Where there are fewer others than that, it is cheaper to pass over them.
 */
#include "capture/iterators.h"

#include <bpf/bpf.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "lockprof.skel.h"

/* A batch is less than the iterator's buffer, as a task that overflows that is visited twice. */
#define SCAN_BATCH 64
#define THREADS_PER_ATTACHING 100

/* It stops once it has added `most` records, or somewhat more. */
static bool read_up_to(int link_fd, GArray *records, guint most)
{
	guint before = records->len;
	struct thread_snapshot batch[SCAN_BATCH];
	size_t record_bytes = g_array_get_element_size(records);
	int fd = bpf_iter_create(link_fd);
	ssize_t size_bytes = -1;

	while (fd >= 0 && records->len - before < most &&
	       (size_bytes = read(fd, batch, SCAN_BATCH * record_bytes)) != 0) {
		if (size_bytes > 0)
			g_array_append_vals(records, batch, size_bytes / record_bytes);
		else if (errno != EAGAIN && errno != EINTR)
			break;
	}
	if (fd >= 0)
		close(fd);
	return size_bytes >= 0;
}

bool iterators_scan_machine(const struct lockprof_bpf *skeleton, GArray *snapshots)
{
	return read_up_to(bpf_link__fd(skeleton->links.on_task), snapshots, G_MAXUINT);
}

static bool scan_part(const struct bpf_program *program, union bpf_iter_link_info part,
		      GArray *records, guint most)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &part,
		    .iter_info_len = sizeof(part));
	int fd = bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, &options);
	bool is_read = fd >= 0 && read_up_to(fd, records, most);

	if (fd >= 0)
		close(fd);
	return is_read;
}

bool iterators_list_channels(const struct lockprof_bpf *skeleton, uint32_t pid, GArray *channels,
			     guint most)
{
	G_STATIC_ASSERT(sizeof(struct channel) <= sizeof(struct thread_snapshot));

	return scan_part(skeleton->progs.on_channel, (union bpf_iter_link_info){ .task.pid = pid },
			 channels, most);
}

bool iterators_glance(const struct lockprof_bpf *skeleton, uint32_t pid, GArray *snapshots,
		      guint most)
{
	return scan_part(skeleton->progs.on_glance, (union bpf_iter_link_info){ .task.pid = pid },
			 snapshots, most);
}

static bool is_machine_cheaper(const struct tables *tables)
{
	uint32_t count = tables_board(tables)->entries_used, affordable = count;
	struct sysinfo machine;

	for (uint32_t i = 0; i < count; i++) {
		struct roster_head head = *tables_roster_at(tables, i);

		affordable += head.task && head.pid == head.tid ? THREADS_PER_ATTACHING : 0;
	}
	return !sysinfo(&machine) && machine.procs < affordable;
}

/*
 * Before Linux 6.7, a process's iterator ends early if the thread that it has just visited exits.
 * Those that it has missed are then scanned one by one.
 */
bool iterators_scan_roster(const struct lockprof_bpf *skeleton, const struct tables *tables,
			   GArray *snapshots)
{
	g_autoptr(GHashTable) scanned = g_hash_table_new(NULL, NULL);
	uint32_t count = tables_board(tables)->entries_used;
	bool is_whole = true;

	if (is_machine_cheaper(tables))
		return iterators_scan_machine(skeleton, snapshots);
	for (uint32_t i = 0; i < count; i++) {
		struct roster_head head = *tables_roster_at(tables, i);
		union bpf_iter_link_info part = { 0 };

		if (!head.task || !head.pid ||
		    head.scan_number == skeleton->data->control.scan_number)
			continue;
		if (g_hash_table_add(scanned, GUINT_TO_POINTER(head.pid))) {
			part.task.pid = head.pid;
			i--;
		} else {
			part.task.tid = head.tid;
		}
		is_whole &= scan_part(skeleton->progs.on_task, part, snapshots, G_MAXUINT);
		/* Before Linux 6.1, no iterator can be narrowed. */
		if (!is_whole && !snapshots->len)
			return iterators_scan_machine(skeleton, snapshots);
	}
	return is_whole;
}
