/*
 * Makes one uprobe_multi link for a whole set where the kernel's work properly, and else one link
 * for each probe. The guard is asked before each link is made, and then keeps its descriptor.
 */
#include "capture/probe_sets.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/call_in_child.h"
#include "capture/probe_guard.h"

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
	GArray *link_fds; /* of int: one for all the probes, or one for each */
};

/*
 * If a probe cannot be placed, the kernel takes out those before it. A pending SIGKILL would
 * prevent that, so the call is made by call_in_child().
 */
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
	return call_in_child(SYS_bpf, BPF_LINK_CREATE, (long)&attributes, sizeof(attributes));
}

/* Returns the errno with which a link on a folder is refused. No probe is ever placed. */
static int refusal_of_folder(int program_fd, int32_t pid)
{
	uint64_t offset = 0;
	struct multi_link_attributes attributes = { .program_fd = program_fd,
						    .attach_type = ATTACH_UPROBE_MULTI,
						    .path = (uintptr_t) "/",
						    .offsets = (uintptr_t)&offset,
						    .count = 1,
						    .pid = pid };

	return syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes)) < 0 ? errno : 0;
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

bool probe_sets_prepare(struct bpf_object *object)
{
	struct bpf_program *program = NULL;
	bool has_any = false, is_multi = false;

	while ((program = bpf_object__next_program(object, program))) {
		if (!bpf_program__autoload(program) ||
		    strcmp(bpf_program__section_name(program), "uprobe"))
			continue;
		is_multi = has_any ? is_multi : has_multi_links();
		has_any = true;
		if (is_multi)
			bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
	}
	return has_any;
}

/* The link's descriptor alone keeps the probe at work, so libbpf's other one is closed. */
static int create_single_link(const struct bpf_program *program, uint32_t pid, const char *path,
			      const struct probe *probe)
{
	struct bpf_uprobe_opts options = { .sz = sizeof(options), .bpf_cookie = probe->cookie };
	struct bpf_link *link = bpf_program__attach_uprobe_opts(program, (pid_t)pid, path,
								probe->file_offset, &options);
	int fd = link ? fcntl(bpf_link__fd(link), F_DUPFD_CLOEXEC, 0) : -1, code = errno;

	bpf_link__destroy(link);
	errno = code;
	return fd;
}

struct probe_set *probe_set_attach(const struct bpf_program *program, uint32_t pid, int file,
				   const GArray *probes)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
	bool is_multi = bpf_program__expected_attach_type(program) == ATTACH_UPROBE_MULTI;
	struct probe_set *set = g_new(struct probe_set, 1);

	set->link_fds = g_array_new(false, false, sizeof(int));
	for (guint i = 0; i < probes->len; i += is_multi ? probes->len : 1) {
		int fd = -1, code;

		if (probe_guard_allows_placing())
			fd = is_multi ? create_multi_link(bpf_program__fd(program), (int32_t)pid,
							  path, probes)
				      : create_single_link(program, pid, path,
							   &g_array_index(probes, struct probe, i));
		if (fd < 0) {
			code = errno;
			probe_set_detach(set);
			errno = code;
			return NULL;
		}
		probe_guard_keep(fd);
		g_array_append_val(set->link_fds, fd);
	}
	return set;
}

void probe_set_detach(struct probe_set *set)
{
	for (guint i = 0; i < set->link_fds->len; i++)
		probe_guard_close(g_array_index(set->link_fds, int, i));
	g_array_unref(set->link_fds);
	g_free(set);
}
