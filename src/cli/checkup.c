/*
 * Tries each thing that tracing needs, in the order in which a trace would meet it, and notes a
 * finding for each. Where a trial fails, the capabilities and namespaces are looked at to say why.
 */
#include "cli/checkup.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/ids.h"
#include "capture/capture.h"
#include "capture/sideband.h"
#include "target/cgroups.h"
#include "target/status.h"

/* The kernel's PROC_USER_INIT_INO and PROC_PID_INIT_INO. */
#define FIRST_USER_NAMESPACE 0xeffffffdU
#define FIRST_PID_NAMESPACE 0xeffffffcU

static const struct {
	int number;
	const char *name;
	const char *gain;
	const char *cost;
} capabilities[] = {
	{ CAP_SYS_PTRACE, "CAP_SYS_PTRACE", "other users' memory and containers' files",
	  "other users' processes may lack names, lock owners and deadlocks" },
	{ CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH", "other users' files, and cgroups' paths",
	  "files that this user may not read give no names, and cgroups have no paths" },
	{ CAP_CHECKPOINT_RESTORE, "CAP_CHECKPOINT_RESTORE", "deleted files",
	  "a program that was deleted or replaced while it runs gives no names" },
};

static void G_GNUC_PRINTF(4, 5)
	add(GArray *findings, enum health health, const char *topic, const char *format, ...)
{
	struct finding finding = { health, topic, NULL };
	va_list arguments;

	va_start(arguments, format);
	finding.text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_array_append_val(findings, finding);
}

/* Adds the finding of a step that tracing cannot do without. Returns whether it worked. */
static bool add_outcome(GArray *findings, const char *topic, const GError *error, const char *good)
{
	add(findings, error ? HEALTH_BLOCKED : HEALTH_OK, topic, "%s",
	    error ? error->message : good);
	return !error;
}

static char *read_sysctl(const char *name)
{
	g_autofree char *path = g_strconcat("/proc/sys/kernel/", name, NULL);
	char *text;

	return g_file_get_contents(path, &text, NULL, NULL) ? g_strchomp(text)
							    : g_strdup("unknown");
}

static bool has_capability(int number)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, sets) &&
	       sets[CAP_TO_INDEX(number)].effective & (1U << number % 32);
}

static bool is_nested(const char *namespace, ino_t first)
{
	struct stat status;

	return !stat(namespace, &status) && status.st_ino != first;
}

static const char *explain_refusal(void)
{
	bool bpf = has_capability(CAP_BPF), perfmon = has_capability(CAP_PERFMON);

	if (is_nested("/proc/self/ns/user", FIRST_USER_NAMESPACE))
		return "capabilities do not count in a user namespace; run lockprof on the host, "
		       "from where it sees into containers";
	if (has_capability(CAP_SYS_ADMIN) || (bpf && perfmon))
		return NULL;
	return bpf	 ? "CAP_PERFMON is missing; grant it, or use sudo"
	       : perfmon ? "CAP_BPF is missing; grant it, or use sudo"
			 : "CAP_BPF and CAP_PERFMON are missing; grant them, or use sudo";
}

static bool check_privileges(GArray *findings)
{
	g_autoptr(GError) error = NULL;
	const char *refusal = explain_refusal();

	if (features_may_load(&error))
		add(findings, HEALTH_OK, "privileges", "BPF programs may be loaded");
	else if (refusal)
		add(findings, HEALTH_BLOCKED, "privileges", "%s", refusal);
	else
		add(findings, HEALTH_BLOCKED, "privileges",
		    "%s. The capabilities are there, so look at seccomp, SELinux and AppArmor too",
		    error->message);
	for (size_t i = 0; i < G_N_ELEMENTS(capabilities); i++) {
		if (has_capability(capabilities[i].number))
			add(findings, HEALTH_OK, "access", "%s", capabilities[i].gain);
		else
			add(findings, HEALTH_LIMITED, "access", "%s; grant %s, or use sudo",
			    capabilities[i].cost, capabilities[i].name);
	}
	return !error;
}

static void check_features(GArray *findings, struct features *features)
{
	g_autoptr(GError) error = NULL;

	features_find(features, &error);
	if (!add_outcome(findings, "BTF", error, FEATURES_BTF_PATH))
		return;
	features_try_kernel_probes(features);
	for (int i = 0; i < FEATURE_COUNT; i++) {
		const struct feature_info *info = &feature_infos[i];

		if (features->has[i])
			add(findings, HEALTH_OK, info->name, "%s", info->what);
		else if (info->cost || (info->limit && i == FEATURE_UPROBES))
			add(findings, HEALTH_LIMITED, info->name, "%s", info->cost ?: info->limit);
		else if (info->limit)
			add(findings, HEALTH_OK, info->name, "%s", info->limit);
		else
			add(findings, HEALTH_OK, info->name, "doing without %s, by other evidence",
			    info->what);
	}
}

static void check_lockdown(GArray *findings, bool may_load)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *modes = NULL;

	if (may_load) {
		features_may_read_kernel(&error);
		add_outcome(findings, "lockdown", error, "BPF may read the kernel's memory");
	} else if (!g_file_get_contents("/sys/kernel/security/lockdown", &modes, NULL, NULL)) {
		add(findings, HEALTH_UNKNOWN, "lockdown", "trying it needs the privileges above");
	} else if (strstr(modes, "[confidentiality]")) {
		add(findings, HEALTH_BLOCKED, "lockdown", FEATURES_LOCKED_DOWN);
	} else {
		add(findings, HEALTH_OK, "lockdown", "the mode is not confidentiality");
	}
}

static void check_addresses(GArray *findings, const struct kernel_symbols *symbols)
{
	g_autofree char *level = read_sysctl("kptr_restrict");

	if (kernel_symbols_count(symbols))
		add(findings, HEALTH_OK, "kallsyms",
		    "the kernel's addresses show (kptr_restrict is %s)", level);
	else
		add(findings, HEALTH_LIMITED, "kallsyms",
		    "the kernel's addresses are hidden (kptr_restrict is %s), so its stacks are "
		    "left out; %s",
		    level,
		    !strcmp(level, "2")		 ? "run sysctl kernel.kptr_restrict=1"
		    : has_capability(CAP_SYSLOG) ? "make /proc/kallsyms readable"
						 : "grant CAP_SYSLOG, or use sudo");
}

static void check_perf(GArray *findings)
{
	g_autofree char *level = read_sysctl("perf_event_paranoid");
	g_autoptr(GError) error = NULL;
	struct sideband *sideband = sideband_create(&error);

	add(findings, sideband ? HEALTH_OK : HEALTH_BLOCKED, "perf",
	    "%s (perf_event_paranoid is %s)", sideband ? "events may be opened" : error->message,
	    level);
	g_clear_pointer(&sideband, sideband_destroy);
}

static void check_container(GArray *findings)
{
	struct cgroups *cgroups = cgroups_create();
	g_autoptr(GError) error = NULL;
	uint64_t id;

	if (status_is_foreign())
		add(findings, HEALTH_BLOCKED, "container",
		    "/proc is not that of this PID namespace; mount it, as unshare --mount-proc "
		    "does");
	else if (is_nested("/proc/self/ns/pid", FIRST_PID_NAMESPACE))
		add(findings, HEALTH_LIMITED, "container",
		    "processes outside this PID namespace cannot be named; run lockprof on the "
		    "host, or share its namespace (docker run --pid=host)");
	else
		add(findings, HEALTH_OK, "container", "every process is in sight");
	if (cgroups_find(cgroups, "/", &id, &error))
		add(findings, HEALTH_OK, "cgroups", "version 2 is mounted");
	else
		add(findings, HEALTH_LIMITED, "cgroups", "-G and --by cgroup do not work: %s",
		    error->message);
	cgroups_destroy(cgroups);
}

static bool is_blocked(const GArray *findings)
{
	for (guint i = 0; i < findings->len; i++)
		if (g_array_index(findings, struct finding, i).health == HEALTH_BLOCKED)
			return true;
	return false;
}

static void check_programs(GArray *findings, const struct features *features,
			   const struct kernel_symbols *symbols)
{
	const struct trace_options options = { .max_stack = TRACE_DEFAULT_MAX_STACK };
	g_autoptr(GArray) processes = ids_create();
	const struct capture_plan plan = { &options, features, symbols, .processes = processes,
					   .sources = mode_infos[MODE_LOCKS].sources };
	g_autoptr(GError) error = NULL;
	uint32_t own_pid = getpid();

	if (is_blocked(findings)) {
		add(findings, HEALTH_UNKNOWN, "programs", "not tried, because of the above");
		return;
	}
	g_array_append_val(processes, own_pid);
	capture_destroy(capture_create(&plan, &error));
	add_outcome(findings, "programs", error, "they load and attach");
}

static void clear_finding(void *finding)
{
	g_free(((struct finding *)finding)->text);
}

GArray *checkup_run(void)
{
	GArray *findings = g_array_new(false, false, sizeof(struct finding));
	struct kernel_symbols *symbols = kernel_symbols_load("/proc/kallsyms");
	bool may_load = check_privileges(findings);
	struct features features = { 0 };

	g_array_set_clear_func(findings, clear_finding);
	check_features(findings, &features);
	check_lockdown(findings, may_load);
	check_addresses(findings, symbols);
	check_perf(findings);
	check_container(findings);
	check_programs(findings, &features, symbols);
	kernel_symbols_destroy(symbols);
	return findings;
}
