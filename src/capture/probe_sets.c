#include "capture/probe_sets.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/shelter.h"

/* Debian 12's libbpf and headers are older than Linux 6.6, which has these. */
#define ATTACH_UPROBE_MULTI 48

struct multi_link_attributes {
	uint32_t program_fd;
	uint32_t target_fd;
	uint32_t attach_type;
	uint32_t flags;
	uint64_t path;
	uint64_t offsets;
	uint64_t reference_counters;
	uint64_t cookies;
	uint32_t count;
	uint32_t probe_flags;
	int32_t pid;
	uint32_t unused;
};

struct probe_set {
	int multi_fd;	  /* or -1 */
	GPtrArray *links; /* without that */
};

static void close_link(int fd)
{
	if (fd >= 0)
		shelter_call(SYS_close, fd, 0, 0);
}

static int create_multi_link(int program_fd, int32_t pid, const char *path, const GArray *probes)
{
	g_autofree uint64_t *offsets = g_new(uint64_t, probes->len);
	g_autofree uint64_t *cookies = g_new(uint64_t, probes->len);
	struct multi_link_attributes attributes = { .program_fd = program_fd,
						    .attach_type = ATTACH_UPROBE_MULTI,
						    .path = (uintptr_t)path,
						    .offsets = (uintptr_t)offsets,
						    .cookies = (uintptr_t)cookies,
						    .count = probes->len,
						    .pid = pid };

	for (guint i = 0; i < probes->len; i++) {
		offsets[i] = g_array_index(probes, struct probe, i).file_offset;
		cookies[i] = g_array_index(probes, struct probe, i).cookie;
	}
	return shelter_call(SYS_bpf, BPF_LINK_CREATE, (long)&attributes, sizeof(attributes));
}

static int refusal_of_folder(int program_fd, int32_t pid)
{
	g_autoptr(GArray) one = g_array_new(false, true, sizeof(struct probe));

	return create_multi_link(program_fd, pid, "/", g_array_set_size(one, 1)) < 0 ? errno : 0;
}

/*
 * The first kernels with such links ran their programs in only one thread of the process. The
 * commit that mended that, 46ba0e49b642, came with a check for a negative pid.
 */
static bool has_multi_links(void)
{
	/* r0 = 0; exit */
	const struct bpf_insn program[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	struct bpf_prog_load_opts options = { .sz = sizeof(options),
					      .expected_attach_type = ATTACH_UPROBE_MULTI };
	int fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", program, G_N_ELEMENTS(program),
			       &options);
	bool has = fd >= 0 && refusal_of_folder(fd, getpid()) == EBADF &&
		   refusal_of_folder(fd, -1) == EINVAL;

	if (fd >= 0)
		close(fd);
	return has;
}

void probe_set_prepare(struct bpf_program *program)
{
	if (bpf_program__autoload(program) && has_multi_links())
		bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
}

static bool attach_each(struct probe_set *set, const struct bpf_program *program, uint32_t pid,
			const char *path, const GArray *probes)
{
	for (guint i = 0; i < probes->len; i++) {
		const struct probe *probe = &g_array_index(probes, struct probe, i);
		struct bpf_uprobe_opts options = { .sz = sizeof(options),
						   .bpf_cookie = probe->cookie };
		struct bpf_link *link = bpf_program__attach_uprobe_opts(
			program, (pid_t)pid, path, probe->file_offset, &options);

		if (!link)
			return false;
		g_ptr_array_add(set->links, link);
	}
	return true;
}

struct probe_set *probe_set_attach(const struct bpf_program *program, uint32_t pid, int file,
				   const GArray *probes)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
	struct probe_set *set = g_new(struct probe_set, 1);
	bool is_attached;
	int code;

	*set = (struct probe_set){ -1, g_ptr_array_new() };
	if (probes->len && bpf_program__expected_attach_type(program) == ATTACH_UPROBE_MULTI) {
		set->multi_fd =
			create_multi_link(bpf_program__fd(program), (int32_t)pid, path, probes);
		is_attached = set->multi_fd >= 0;
	} else {
		is_attached = attach_each(set, program, pid, path, probes);
	}
	if (is_attached)
		return set;
	code = errno;
	probe_set_detach(set);
	errno = code;
	return NULL;
}

void probe_set_detach(struct probe_set *set)
{
	close_link(set->multi_fd);
	for (guint i = 0; i < set->links->len; i++) {
		int last_fd = fcntl(bpf_link__fd(set->links->pdata[i]), F_DUPFD_CLOEXEC, 0);

		bpf_link__destroy(set->links->pdata[i]);
		close_link(last_fd);
	}
	g_ptr_array_unref(set->links);
	g_free(set);
}
