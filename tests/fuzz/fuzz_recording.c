/*
 * A recording is refused with a reason, or gives a well-formed report. Few changes to a database's
 * bytes get past SQLite, so most mutations change one cell or row by SQL.
 */
#include <sqlite3.h>

#include "profile/copy.h"
#include "store/replay.h"
#include "store/schema.h"
#include "tests/fuzz/input.h"
#include "tests/unit/well_formed.h"

/* SQLite reads nothing at this place in its header. Here it holds a struct choices. */
#define CHOICES_AT 72
#define MOST_TEXT_BYTES 256

struct choices {
	uint8_t format;
	uint8_t by;
	uint8_t sort;
	uint8_t flags;
};

size_t LLVMFuzzerMutate(uint8_t *data, size_t size_bytes, size_t most_bytes);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size_bytes, size_t most_bytes, unsigned seed);

/* The SQL function mutated(value, random). */
static void mutate_cell(sqlite3_context *context, G_GNUC_UNUSED int count, sqlite3_value **values)
{
	int64_t number = sqlite3_value_int64(values[0]);
	uint32_t random = sqlite3_value_int64(values[1]);
	const int64_t numbers[] = { 0, random / 8 % 12, INT64_C(1) << random / 8 % 63, INT64_MAX };
	char text[MOST_TEXT_BYTES];

	if (random % 8 == 7) {
		sqlite3_result_null(context);
	} else if (sqlite3_value_type(values[0]) == SQLITE_TEXT) {
		g_strlcpy(text, (const char *)sqlite3_value_text(values[0]), sizeof(text));
		sqlite3_result_text(
			context, text,
			(int)LLVMFuzzerMutate((uint8_t *)text, strlen(text), sizeof(text)),
			SQLITE_TRANSIENT);
	} else {
		LLVMFuzzerMutate((uint8_t *)&number, sizeof(number), sizeof(number));
		sqlite3_result_int64(context, random % 8 < 4 ? numbers[random % 8] : number);
	}
}

static char *some_change(GRand *random)
{
	const struct table *table = &schema_tables[g_rand_int_range(random, 0, TABLE_COUNT)];
	g_autofree char *rows =
		g_strdup_printf("id = 1 + %u %% (SELECT max(id) FROM %s) OR %d", g_rand_int(random),
				table->name, !g_rand_int_range(random, 0, 4));
	int columns = 0;

	while (table->columns[columns].name)
		columns++;

	const char *column = table->columns[g_rand_int_range(random, 0, columns)].name;

	if (!g_rand_int_range(random, 0, 10))
		return g_strdup_printf("DELETE FROM %s WHERE %s", table->name, rows);
	return g_strdup_printf("UPDATE %s SET %s = mutated(%s, %u) WHERE %s", table->name, column,
			       column, g_rand_int(random), rows);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size_bytes, size_t most_bytes, unsigned seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	g_autofree char *change = some_change(random);
	sqlite3_int64 new_bytes = 0;
	sqlite3 *db;

	if (seed % 8 == 0 || size_bytes < CHOICES_AT + sizeof(struct choices))
		return LLVMFuzzerMutate(data, size_bytes, most_bytes);
	sqlite3_open(":memory:", &db);
	sqlite3_deserialize(db, "main", data, (int64_t)size_bytes, (int64_t)most_bytes, 0);
	sqlite3_create_function(db, "mutated", 2, SQLITE_UTF8, NULL, mutate_cell, NULL, NULL);
	if (!sqlite3_exec(db, change, NULL, NULL, NULL))
		sqlite3_serialize(db, "main", &new_bytes, SQLITE_SERIALIZE_NOCOPY);
	sqlite3_close(db);
	for (size_t i = 0; seed % 2 && i < sizeof(struct choices); i++)
		data[CHOICES_AT + i] = g_rand_int(random);
	return new_bytes > 0 ? (size_t)new_bytes : size_bytes;
}

static void report(struct replay *replay, struct choices choices, GError **error)
{
	const struct checked_format *checked =
		&checked_formats[choices.format % G_N_ELEMENTS(checked_formats)];
	const struct format *format = format_by_name(checked->name);
	struct view_options view = { .sort = choices.sort % SORT_KEY_COUNT,
				     .top = choices.flags & 3,
				     .idle = choices.flags & 4,
				     .wakers = choices.flags & 4 };
	g_autoptr(trend_t) trend = trend_create(&view, trend_interval_ns(0));
	struct output_options options = { .holders = choices.flags & 8,
					  .histograms = choices.flags & 16,
					  .verbose = choices.flags & 32,
					  .hide_noise = choices.flags & 64,
					  .trend = trend };
	g_autoptr(profile_t) whole = profile_create(replay_mode(replay));
	g_autoptr(profile_t) last = NULL;

	for (struct profile *slice; (slice = replay_next(replay, error)); last = slice) {
		trend_add(trend, slice);
		profile_merge(whole, slice);
		profile_destroy(last);
	}
	if (*error)
		return;
	if (format->has_groups && choices.by & 128)
		view.by = choices.by % GROUPING_COUNT;
	if (format->write_diff && choices.flags & 128)
		assert_well_formed_diff(checked, whole, last, options);
	else
		assert_well_formed_report(checked, whole, view, options);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autofree char *path = NULL;
	int fd = g_file_open_tmp(NULL, &path, NULL);
	g_autoptr(GError) error = NULL;

	g_assert_cmpint(write(fd, data, size_bytes), ==, size_bytes);
	close(fd);

	g_autoptr(replay_t) replay =
		replay_open((const char *const *)&path, 1, (struct window){ 0 }, &error);

	g_assert_true(!replay != !error);
	if (replay)
		report(replay, *(const struct choices *)(data + CHOICES_AT), &error);
	unlink(path);
	return 0;
}
