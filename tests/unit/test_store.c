/* Recordings: what goes in comes out, whoever is reading, and no damage breaks the reader. */
#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sqlite3.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "profile/copy.h"
#include "store/recording.h"
#include "store/replay.h"
#include "tests/unit/any_slice.h"

#define SLICES 4

static char *folder, *path;
static int writes_left = -1; /* before the disk is full; negative: it never is */

/* A full disk still lets a file's old pages be written. */
static bool has_room(int fd, off_t end)
{
	struct stat status;

	writes_left -= writes_left > 0;
	return writes_left || fstat(fd, &status) || end <= status.st_size;
}

/* These stand in for libc's. */
ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
	if (has_room(fd, offset + (off_t)n))
		return syscall(SYS_pwrite64, fd, buf, n, offset);
	errno = ENOSPC;
	return -1;
}

int posix_fallocate(int fd, off_t offset, off_t len)
{
	if (!has_room(fd, offset + len))
		return ENOSPC;
	return syscall(SYS_fallocate, fd, 0, offset, len) ? errno : 0;
}

static uint32_t count_files(void)
{
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
	uint32_t count = 0;

	while (g_dir_read_name(entries))
		count++;
	return count;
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
		count += read->warnings->len == 1 &&
			 !strcmp(warning_at(read->warnings, 0)->text, warning);
	g_assert_cmpuint(count, ==, 2000);
}

static void test_a_full_disk_keeps_what_was_written(void)
{
	uint32_t taken = 0, failures_after_a_slice = 0;

	for (int writes = 0; taken <= SLICES; writes += 5) {
		g_assert_cmpuint(record(2, 3), ==, SLICES + 1);
		writes_left = writes;
		taken = record(1, 100);
		writes_left = -1;
		g_assert_cmpuint(count_files(), ==, 1);
		if (taken)
			g_assert_cmpuint(verify(1, 100), ==, taken);
		else
			g_assert_cmpuint(verify(2, 3), ==, SLICES + 1);
		failures_after_a_slice += taken && taken <= SLICES;
	}
	g_assert_cmpuint(failures_after_a_slice, >, 0);
}

static void test_a_reader_neither_delays_slices_nor_sees_them_change(void)
{
	g_autoptr(recording_t) recording = recording_open(path, NULL);
	g_autoptr(GError) error = NULL;
	bool incomplete;

	g_assert_true(append(recording, 1, 0, 20) && append(recording, 1, 1, 20));

	g_autoptr(replay_t) reader =
		replay_open((const char *const *)&path, 1, (struct window){ 0 }, NULL);

	profile_destroy(replay_next(reader, NULL));
	for (uint32_t index = 2; index < 70; index++)
		g_assert_true(append(recording, 1, index, 20));
	g_assert_cmpuint(verify(1, 20), ==, 70);
	g_assert_true(recording_finish(recording, NULL));
	g_clear_pointer(&recording, recording_destroy);
	g_assert_cmpuint(count_files(), ==, 1);
	g_assert_cmpuint(verify(1, 20), ==, 71);

	g_autoptr(profile_t) second = replay_next(reader, &error), original = any_slice(1, 1, 20);

	g_assert_no_error(error);

	g_autofree char *found = spell_out(second, &incomplete);
	g_autofree char *expected = spell_out(original, &incomplete);

	g_assert_cmpstr(found, ==, expected);
}

static void test_a_second_recorder_of_one_path_is_refused(void)
{
	g_autoptr(recording_t) first = recording_open(path, NULL);
	g_autoptr(GError) error = NULL;

	g_assert_null(recording_open(path, NULL));
	g_assert_true(append(first, 1, 0, 3));
	g_assert_null(recording_open(path, &error));
	assert_contains(error->message, "another lockprof is recording");
	g_assert_true(append(first, 1, 1, 3) && recording_finish(first, NULL));
	g_assert_cmpuint(verify(1, 3), ==, 3);
}

static void *refuse_mapping(void)
{
	errno = ENODEV;
	return MAP_FAILED;
}

static void test_a_file_system_without_shared_mappings_takes_a_recording(void)
{
	sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);

	g_assert_false(vfs->xSetSystemCall(vfs, "mmap", (sqlite3_syscall_ptr)refuse_mapping));
	g_assert_cmpuint(record(3, 20), ==, SLICES + 1);
	g_assert_cmpuint(count_files(), ==, 1);
	g_assert_cmpuint(verify(3, 20), ==, SLICES + 1);
	vfs->xSetSystemCall(vfs, "mmap", NULL);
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

int main(int argc, char **argv)
{
	folder = g_dir_make_tmp("lockprof-XXXXXX", NULL);
	g_test_init(&argc, &argv, NULL);
	path = g_build_filename(folder, "test.lockprof", NULL);
	ADD_TEST(every_field_comes_back);
	ADD_TEST(a_long_recording_comes_back);
	ADD_TEST(a_full_disk_keeps_what_was_written);
	ADD_TEST(a_reader_neither_delays_slices_nor_sees_them_change);
	ADD_TEST(a_second_recorder_of_one_path_is_refused);
	ADD_TEST(a_file_system_without_shared_mappings_takes_a_recording);
	ADD_TEST(damage_is_refused_or_harmless);

	int status = g_test_run();

	g_unlink(path);
	g_rmdir(folder);
	return status;
}
