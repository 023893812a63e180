/*
 * A kill leaves the files as they were between two system calls. So a recorder runs under ptrace,
 * its folder is copied after each call that can change a file, and every copy is read.
 */
#include <glib/gstdio.h>
#include <sqlite3.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "store/recording.h"
#include "store/replay.h"
#include "tests/unit/any_slice.h"

#define NAME "test.lockprof"
#define SLICES 4
#define SEED 1
#define OLD_SEED 2
#define NOBODY 65534
/* A row with so long a warning has a page to itself. */
#define WARNING_BYTES 2100

struct scene {
	uint32_t first_warnings; /* in the first slice; each later one has 12 */
	bool has_reader;	 /* in one transaction, from the second slice on */
	bool replaces;		 /* what another killed recorder has left */
};

struct run {
	struct scene scene;
	char *folder, *copy_folder;
	char *expected[SLICES];
	uint32_t *finished; /* shared with the recorder: slices, and 1 more once it is complete */
	uint32_t found;	    /* likewise, in the last state */
	uint32_t states, wrong_states, states_without_file;
};

static struct profile *make_slice(const struct scene *scene, uint32_t index)
{
	struct profile *slice = any_slice(SEED, index, 20);

	for (uint32_t i = 0; i < (index ? 12 : scene->first_warnings); i++)
		profile_warn(slice, "%*u", WARNING_BYTES, i);
	return slice;
}

static void record(const struct run *run)
{
	g_autofree char *path = g_build_filename(run->folder, NAME, NULL);
	g_autoptr(recording_t) recording = recording_open(path, NULL);
	sqlite3 *reader = NULL;

	for (uint32_t index = 0; index < SLICES; index++) {
		g_autoptr(profile_t) slice = make_slice(&run->scene, index);

		g_assert_true(recording_append(recording, slice, NULL));
		++*run->finished;
		if (run->scene.has_reader && index == 1) {
			sqlite3_open_v2(path, &reader, SQLITE_OPEN_READONLY, NULL);
			g_assert_false(sqlite3_exec(reader, "BEGIN; SELECT * FROM slices", NULL,
						    NULL, NULL));
		}
	}
	g_assert_true(recording_finish(recording, NULL));
	++*run->finished;
	sqlite3_close(reader);
}

static void record_and_die(const char *folder)
{
	g_autofree char *path = g_build_filename(folder, NAME, NULL);
	int status;

	if (!fork()) {
		struct recording *recording = recording_open(path, NULL);

		for (uint32_t index = 0; index < 2; index++)
			recording_append(recording, any_slice(OLD_SEED, index, 20), NULL);
		_exit(0);
	}
	wait(&status);
}

/* Returns how many files there were. */
static uint32_t empty_folder(const char *folder)
{
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
	uint32_t count = 0;

	for (const char *name; (name = g_dir_read_name(entries)); count++) {
		g_autofree char *path = g_build_filename(folder, name, NULL);

		g_unlink(path);
	}
	return count;
}

/* Leaves out drafts, which no reader looks at. Returns how many files it copied. */
static uint32_t copy_state(const struct run *run)
{
	g_autoptr(GDir) entries = g_dir_open(run->folder, 0, NULL);
	uint32_t count = 0;

	for (const char *name; (name = g_dir_read_name(entries));) {
		g_autofree char *from = g_build_filename(run->folder, name, NULL);
		g_autofree char *to = g_build_filename(run->copy_folder, name, NULL);
		g_autofree char *bytes = NULL;
		gsize size_bytes;

		if (*name == '.')
			continue;
		g_assert_true(g_file_get_contents(from, &bytes, &size_bytes, NULL));
		g_assert_true(
			g_file_set_contents_full(to, bytes, (gssize)size_bytes, 0, 0444, NULL));
		count++;
	}
	return count;
}

static bool is_old_slice(const char *text, uint32_t index)
{
	g_autoptr(profile_t) old = any_slice(OLD_SEED, index, 20);
	bool incomplete;
	g_autofree char *old_text = spell_out(old, &incomplete);

	return !strcmp(text, old_text);
}

/* Counts as `finished` does; the replaced recording, whole, is 0. -1: it is damaged. */
static int count_slices(const struct run *run, const char *path)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(replay_t) replay = replay_open(&path, 1, (struct window){ 0 }, &error);
	bool incomplete = false;
	int count = 0, old_count = 0;

	for (struct profile *next; replay && (next = replay_next(replay, &error));) {
		g_autoptr(profile_t) slice = next;
		g_autofree char *text = spell_out(slice, &incomplete);

		if (run->scene.replaces && !count && is_old_slice(text, old_count))
			old_count++;
		else if (count == SLICES || strcmp(text, run->expected[count++]) != 0)
			return -1;
	}
	if (error)
		g_test_message("%s", error->message);
	if (error || (old_count && (count || old_count != 2)) || (!incomplete && count < SLICES))
		return -1;
	return count + !incomplete;
}

/* Every other state is read with no right to write anything, if root can give that up. */
static void check_state(struct run *run)
{
	g_autofree char *path = g_build_filename(run->copy_folder, NAME, NULL);
	uint32_t files = copy_state(run);
	bool exists = g_file_test(path, G_FILE_TEST_EXISTS);
	bool as_nobody = run->states++ % 2 && !geteuid() && !seteuid(NOBODY);
	int found = exists ? count_slices(run, path) : 0;

	g_assert_true(!as_nobody || !seteuid(0));
	g_assert_cmpuint(empty_folder(run->copy_folder), ==, files);
	run->states_without_file += !exists;
	/* The slice that is being written may be there already, and then it stays. */
	if (found < (int)MAX(*run->finished, run->found) || found > (int)*run->finished + 1) {
		g_test_message("state %u: %u finished, %d found", run->states, *run->finished,
			       found);
		run->wrong_states++;
	} else {
		run->found = found;
	}
}

static bool can_change_a_file(uint64_t call)
{
	static const uint64_t harmless[] = { SYS_read,	 SYS_pread64, SYS_newfstatat, SYS_fstat,
					     SYS_lstat,	 SYS_stat,    SYS_readlink,   SYS_fcntl,
					     SYS_getpid, SYS_geteuid, SYS_brk,	      SYS_mmap,
					     SYS_munmap, SYS_access,  SYS_close };

	for (size_t i = 0; i < G_N_ELEMENTS(harmless); i++)
		if (call == harmless[i])
			return false;
	return true;
}

static void follow_recorder(struct run *run, pid_t pid)
{
	uint64_t call = SYS_getpid;
	int status;

	waitpid(pid, &status, 0);
	g_assert_false(
		ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL));
	while (!ptrace(PTRACE_SYSCALL, pid, 0, 0) && waitpid(pid, &status, 0) == pid &&
	       WIFSTOPPED(status)) {
		struct __ptrace_syscall_info info;

		g_assert_cmpint(WSTOPSIG(status), ==, SIGTRAP | 0x80);
		g_assert_cmpint(ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(info), &info), >, 0);
		if (info.op == PTRACE_SYSCALL_INFO_ENTRY)
			call = info.entry.nr;
		else if (can_change_a_file(call))
			check_state(run);
	}
	g_assert_cmpint(status, ==, 0);
	check_state(run);
}

/* Returns the number of states in which the recording's name led to no file. */
static uint32_t check_every_state(struct scene scene)
{
	g_autofree char *folder = g_dir_make_tmp("lockprof-XXXXXX", NULL);
	g_autofree char *copy_folder = g_dir_make_tmp("lockprof-XXXXXX", NULL);
	struct run run = { .scene = scene, .folder = folder, .copy_folder = copy_folder };
	bool incomplete;

	g_chmod(copy_folder, 0755);
	run.finished = mmap(NULL, sizeof(*run.finished), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (uint32_t index = 0; index < SLICES; index++) {
		g_autoptr(profile_t) slice = make_slice(&scene, index);

		run.expected[index] = spell_out(slice, &incomplete);
	}
	if (scene.replaces)
		record_and_die(folder);

	pid_t pid = fork();

	if (!pid) {
		g_assert_false(ptrace(PTRACE_TRACEME, 0, 0, 0) || raise(SIGSTOP));
		record(&run);
		_exit(0);
	}
	follow_recorder(&run, pid);
	g_test_message("%u of %u states are wrong", run.wrong_states, run.states);
	g_assert_cmpuint(empty_folder(folder), ==, 1);
	g_rmdir(folder);
	g_rmdir(copy_folder);
	g_assert_cmpuint(run.wrong_states, ==, 0);
	g_assert_cmpuint(run.found, ==, SLICES + 1);
	for (uint32_t index = 0; index < SLICES; index++)
		g_free(run.expected[index]);
	return run.states_without_file;
}

/* Sized so that a later slice splits an inner page of a table, which moves old rows' links. */
static void test_a_kill_at_any_write_keeps_every_finished_slice(void)
{
	check_every_state((struct scene){ .first_warnings = 770 });
}

static void test_a_kill_beside_a_reader_keeps_every_finished_slice(void)
{
	check_every_state((struct scene){ .has_reader = true });
}

/* The name is free only while the old log and its index are deleted. */
static void test_a_killed_recorders_log_never_reaches_the_next_recording(void)
{
	g_assert_cmpuint(check_every_state((struct scene){ .replaces = true }), <=, 4);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	umask(022);
	ADD_TEST(a_kill_at_any_write_keeps_every_finished_slice);
	ADD_TEST(a_kill_beside_a_reader_keeps_every_finished_slice);
	ADD_TEST(a_killed_recorders_log_never_reaches_the_next_recording);
	return g_test_run();
}
