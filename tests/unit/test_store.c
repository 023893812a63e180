/* Recordings: what goes in comes out, whenever the writer dies, and no damage breaks the reader. */
#include <errno.h>
#include <glib/gstdio.h>
#include <sqlite3.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profile/copy.h"
#include "store/recording.h"
#include "store/replay.h"
#include "tests/unit/any_slice.h"

#define SLICES 4
#define KILLED 9

static char *path;
static int writes_left = -1; /* before the fault; negative: there is none */
static bool fault_kills;     /* else the disk is full */

/* Stands in for libc's. A full disk still lets a file's old pages be written. */
ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	if (!writes_left && fault_kills)
		_exit(KILLED);
	if (!writes_left && offset >= lseek(fd, 0, SEEK_END)) {
		errno = ENOSPC;
		return -1;
	}
	writes_left -= writes_left > 0;
	return syscall(SYS_pwrite64, fd, buf, n, offset);
}

static bool append(struct recording *recording, uint32_t seed, uint32_t index, uint32_t most_rows)
{
	g_autoptr(profile_t) slice = any_slice(seed, index, most_rows);

	return recording_append(recording, slice, NULL);
}

/* Returns how many slices the writer took; SLICES + 1 if it finished too. */
static uint32_t record(uint32_t seed, uint32_t most_rows)
{
	g_autoptr(recording_t) recording = recording_open(path, NULL);
	uint32_t count = 0;

	while (count < SLICES && append(recording, seed, count, most_rows))
		count++;
	return count + (count == SLICES && recording_finish(recording, NULL));
}

/* Checks each slice, and counts as record() does. */
static uint32_t verify(uint32_t seed, uint32_t most_rows)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(replay_t) replay =
		replay_open((const char *const *)&path, 1, (struct window){ 0 }, &error);
	bool incomplete = false;

	for (uint32_t count = 0;; count++) {
		g_autoptr(profile_t) slice = replay ? replay_next(replay, &error) : NULL;

		g_assert_no_error(error);
		if (!slice)
			return count + !incomplete;

		g_autoptr(profile_t) original = any_slice(seed, count, most_rows);
		g_autofree char *expected = spell_out(original, &incomplete);
		g_autofree char *found = spell_out(slice, &incomplete);

		g_assert_cmpstr(found, ==, expected);
	}
}

static void test_every_field_comes_back(void)
{
	for (uint32_t seed = 0; seed < 12; seed++) {
		g_assert_cmpuint(record(seed, 20), ==, SLICES + 1);
		g_assert_cmpuint(verify(seed, 20), ==, SLICES + 1);
	}
}

/* Large enough for the inner pages of its tables to split. */
static void test_a_long_recording_comes_back(void)
{
	g_autoptr(recording_t) recording = recording_open(path, NULL);
	g_autoptr(profile_t) slice = shop_create(MODE_LOCKS);
	g_autofree char *warning = g_strnfill(3000, 'x');
	uint32_t count = 0;

	profile_warn(slice, "%s", warning);
	for (int i = 0; i < 2000; i++)
		g_assert_true(recording_append(recording, slice, NULL));
	g_assert_true(recording_finish(recording, NULL));
	g_assert_cmpuint(recording_size_bytes(recording), >, 2000 * strlen(warning));

	g_autoptr(replay_t) replay =
		replay_open((const char *const *)&path, 1, (struct window){ 0 }, NULL);

	for (struct profile *read; (read = replay_next(replay, NULL)); profile_destroy(read))
		count += read->warnings->len == 1 && !strcmp(read->warnings->pdata[0], warning);
	g_assert_cmpuint(count, ==, 2000);
}

static void test_a_kill_at_any_write_leaves_whole_slices(void)
{
	uint32_t saved = 0, seen = 0;
	int status = -1;

	for (int writes = 0; status; writes++) {
		g_unlink(path);
		if (!fork()) {
			writes_left = writes;
			fault_kills = true;
			_exit(record(1, 100) != SLICES + 1);
		}
		wait(&status);
		g_assert_true(!status || WEXITSTATUS(status) == KILLED);

		uint32_t count = g_file_test(path, G_FILE_TEST_EXISTS) ? verify(1, 100) : 0;

		g_assert_cmpuint(count, >=, saved);
		saved = count;
		seen |= 1 << count;
	}
	g_assert_cmpuint(seen, ==, (1 << (SLICES + 2)) - 1);
}

static void test_a_full_disk_keeps_what_was_written(void)
{
	uint32_t taken = 0, failures_after_a_slice = 0;

	for (int writes = 0; taken <= SLICES; writes += 3) {
		g_assert_cmpuint(record(2, 3), ==, SLICES + 1);
		writes_left = writes;
		taken = record(1, 100);
		writes_left = -1;
		if (taken)
			g_assert_cmpuint(verify(1, 100), ==, taken);
		else
			g_assert_cmpuint(verify(2, 3), ==, SLICES + 1);
		failures_after_a_slice += taken && taken <= SLICES;
	}
	g_assert_cmpuint(failures_after_a_slice, >, 0);
}

static void test_a_reader_delays_slices_but_cannot_stop_them(void)
{
	g_autoptr(recording_t) recording = recording_open(path, NULL);
	sqlite3 *reader;

	g_assert_true(append(recording, 1, 0, 3));
	sqlite3_open_v2(path, &reader, SQLITE_OPEN_READONLY, NULL);
	g_assert_cmpint(sqlite3_exec(reader, "BEGIN; SELECT * FROM slices", NULL, NULL, NULL), ==,
			0);
	for (uint32_t index = 1; index < 70; index++)
		g_assert_true(append(recording, 1, index, 3));
	sqlite3_close(reader);
	g_clear_pointer(&recording, recording_destroy);
	g_assert_cmpuint(verify(1, 3), ==, 61);
}

/* True if it could be read. */
static bool report_or_refuse(void)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(replay_t) replay =
		replay_open((const char *const *)&path, 1, (struct window){ 0 }, &error);
	g_autoptr(profile_t) whole = profile_create(replay ? replay_mode(replay) : MODE_LOCKS);

	for (struct profile *slice; replay && (slice = replay_next(replay, &error));) {
		profile_merge(whole, slice);
		profile_destroy(slice);
	}
	if (error) {
		assert_contains(error->message, path);
		return false;
	}

	g_autofree char *text = render(whole, "text"), *json = render(whole, "json");

	g_assert_true(g_utf8_validate(text, -1, NULL) && g_utf8_validate(json, -1, NULL));
	return true;
}

static void test_damage_is_refused_or_harmless(void)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	g_autofree char *sound = NULL;
	uint32_t read = 0, rounds = 200;
	gsize size_bytes;

	record(4, 20);
	g_assert_true(g_file_get_contents(path, &sound, &size_bytes, NULL));
	for (uint32_t round = 0; round < rounds; round++) {
		g_autofree char *bytes = g_memdup2(sound, size_bytes);

		for (uint32_t i = 1 + below(rand, 12); i; i--)
			bytes[below(rand, size_bytes)] = (char)below(rand, 256);
		g_file_set_contents_full(path, bytes, (gssize)size_bytes, 0, 0600, NULL);
		read += report_or_refuse();
	}
	g_assert_true(read > 0 && read < rounds);
}

/* A writer that is killed in its first slice leaves a temporary file too. */
static void remove_folder(const char *folder)
{
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);

	for (const char *name; (name = g_dir_read_name(entries));) {
		g_autofree char *file = g_build_filename(folder, name, NULL);

		g_unlink(file);
	}
	g_rmdir(folder);
}

int main(int argc, char **argv)
{
	g_autofree char *folder = g_dir_make_tmp("lockprof-XXXXXX", NULL);

	g_test_init(&argc, &argv, NULL);
	path = g_build_filename(folder, "test.lockprof", NULL);
	ADD_TEST(every_field_comes_back);
	ADD_TEST(a_long_recording_comes_back);
	ADD_TEST(a_kill_at_any_write_leaves_whole_slices);
	ADD_TEST(a_full_disk_keeps_what_was_written);
	ADD_TEST(a_reader_delays_slices_but_cannot_stop_them);
	ADD_TEST(damage_is_refused_or_harmless);

	int status = g_test_run();

	remove_folder(folder);
	return status;
}
