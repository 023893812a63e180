/*
 * pprof's format: a gzipped protocol buffer. Messages that follow each other read as one, so each
 * string, location and sample is written as a profile of its own, and none is kept.
 */
#define ZLIB_CONST
#include <pprof.pb-c.h>
#include <zlib.h>

#include "base/each.h"
#include "output/escape.h"
#include "output/format.h"
#include "output/losses.h"
#include "output/samples.h"
#include "profile/names.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define MOST_MEASURES 3
#define MOST_LABELS 10

/* A count, the time, and the run queue's part of it. The first two rows are named as in Go. */
static const char *const measures[MODE_COUNT][MOST_MEASURES] = {
	[MODE_LOCKS] = { "contentions", "delay" },
	[MODE_ONCPU] = { "samples", "cpu" },
	[MODE_OFFCPU] = { "switches", "offcpu", "runqueue" },
	[MODE_WALL] = { "events", "wall", "runqueue" },
};

struct writer {
	FILE *out;
	z_stream gzip;
	GByteArray *packed;
	bool whole_names;
	size_t measure_count;
	/* To indexes or ids. */
	GHashTable *strings;
	GHashTable *modules;
	GHashTable *functions;
	GHashTable *locations; /* by the bytes of a run of frame pointers */
};

static void compress_packed(struct writer *writer, int flush)
{
	uint8_t block[BUFSIZ];

	writer->gzip.next_in = writer->packed->data;
	writer->gzip.avail_in = writer->packed->len;
	do {
		writer->gzip.next_out = block;
		writer->gzip.avail_out = sizeof(block);
		deflate(&writer->gzip, flush);
		fwrite(block, 1, sizeof(block) - writer->gzip.avail_out, writer->out);
	} while (!writer->gzip.avail_out);
	g_byte_array_set_size(writer->packed, 0);
}

static void put(struct writer *writer, Pprof__Profile part)
{
	part.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
	g_byte_array_set_size(writer->packed, pprof__profile__get_packed_size(&part));
	pprof__profile__pack(&part, writer->packed->data);
	compress_packed(writer, Z_NO_FLUSH);
}

static uint32_t find_id(GHashTable *table, const void *key)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(table, key));
}

/* Ids count from 1. */
static uint32_t add_id(GHashTable *table, void *key)
{
	uint32_t id = g_hash_table_size(table) + 1;

	g_hash_table_insert(table, key, GUINT_TO_POINTER(id));
	return id;
}

/* pprof prints names to a terminal as they are. */
static int64_t text_of(struct writer *writer, const char *text)
{
	uint32_t id = text && *text ? find_id(writer->strings, text) : 0;

	if (id || !text || !*text)
		return id;

	g_autofree char *safe = escape_text(text);

	put(writer, (Pprof__Profile){ .n_strings = 1, .strings = &safe });
	return add_id(writer->strings, g_strdup(text));
}

/* A module claims to have its names, or pprof would look for the file. */
static uint32_t module_of(struct writer *writer, const struct frame *frame)
{
	const char *name = frame->module ? frame->module : "unknown";
	g_autofree char *shown = frame->kind == FRAME_KERNEL || !frame->module
					 ? g_strdup_printf("[%s]", name)
					 : g_strdup(name);
	g_autofree char *key = g_strconcat(shown, "/", frame->build_id, NULL);
	Pprof__Module module = PPROF__MODULE__INIT, *list = &module;

	module.id = find_id(writer->modules, key);
	if (module.id)
		return module.id;
	module.id = add_id(writer->modules, g_strdup(key));
	module.name_text = text_of(writer, shown);
	module.build_id_text = text_of(writer, frame->build_id);
	module.has_functions = module.has_files = module.has_lines = module.has_inlined = true;
	put(writer, (Pprof__Profile){ .n_modules = 1, .modules = &list });
	return module.id;
}

static uint32_t function_of(struct writer *writer, const struct frame *frame)
{
	g_autofree char *name = name_of_frame(frame, !writer->whole_names);
	Pprof__Function function = PPROF__FUNCTION__INIT, *list = &function;

	function.name_text = text_of(writer, name);
	function.whole_name_text = text_of(writer, frame->function);
	function.file_text = text_of(writer, frame->file);

	int64_t texts[] = { function.name_text, function.whole_name_text, function.file_text };
	g_autoptr(GBytes) key = g_bytes_new(texts, sizeof(texts));

	function.id = find_id(writer->functions, key);
	if (function.id)
		return function.id;
	function.id = add_id(writer->functions, g_bytes_ref(key));
	put(writer, (Pprof__Profile){ .n_functions = 1, .functions = &list });
	return function.id;
}

/* All but the last of the frames are inlined. */
static uint64_t location_of(struct writer *writer, const struct frame *const *frames, size_t count)
{
	g_autoptr(GBytes) key = g_bytes_new_static(frames, count * sizeof(void *));
	Pprof__Location location = PPROF__LOCATION__INIT, *list = &location;

	location.id = find_id(writer->locations, key);
	if (location.id)
		return location.id;

	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);

	for (size_t i = 0; i < count; i++) {
		Pprof__Line line = PPROF__LINE__INIT;

		line.function_id = function_of(writer, frames[i]);
		line.line = frames[i]->line;
		g_ptr_array_add(lines, g_memdup2(&line, sizeof(line)));
	}
	location.id = add_id(writer->locations, g_bytes_ref(key));
	location.module_id = module_of(writer, frames[0]);
	location.address = frames[0]->kind == FRAME_KERNEL ? 0 : frames[0]->offset;
	location.n_lines = count;
	location.lines = (Pprof__Line **)lines->pdata;
	put(writer, (Pprof__Profile){ .n_locations = 1, .locations = &list });
	return location.id;
}

struct labels {
	Pprof__Label items[MOST_LABELS];
	Pprof__Label *list[MOST_LABELS];
	size_t count;
};

static void add_label(struct writer *writer, struct labels *labels, const char *key,
		      const char *text, uint32_t number)
{
	Pprof__Label *label = &labels->items[labels->count];

	pprof__label__init(label);
	label->value_text = text_of(writer, text);
	label->number = number;
	if (!label->value_text && !number)
		return;
	label->key_text = text_of(writer, key);
	labels->list[labels->count++] = label;
}

static void add_labels(struct writer *writer, struct labels *labels, const struct sample *sample)
{
	struct service service = service_of(sample->thread->cgroup, sample->thread->pod);

	if (sample->entry) {
		const struct lock_info *info = &sample->entry->lock->info;

		add_label(writer, labels, "lock", info->name, 0);
		add_label(writer, labels, "layer", layer_names[info->layer], 0);
		add_label(writer, labels, "type", info->type, 0);
	}
	if (sample->time) {
		const struct thread *waker = sample->time->waker;

		add_label(writer, labels, "reason", sample->time->reason, 0);
		add_label(writer, labels, "waker", waker ? waker->comm : NULL, 0);
	}
	add_label(writer, labels, "unit", service.unit, 0);
	add_label(writer, labels, "container", service.container, 0);
	add_label(writer, labels, "pod", service.pod, 0);
	add_label(writer, labels, "process", sample->thread->process, 0);
	add_label(writer, labels, "thread", sample->thread->comm, 0);
	add_label(writer, labels, "pid", NULL, sample->thread->pid);
	add_label(writer, labels, "tid", NULL, sample->thread->tid);
}

static void put_sample(struct writer *writer, const struct sample *sample)
{
	const struct stack *stack = sample->stack;
	g_autofree uint64_t *ids = g_new(uint64_t, stack->depth);
	int64_t values[MOST_MEASURES] = { (int64_t)sample->count, (int64_t)sample->time_ns,
					  sample->time ? (int64_t)sample->time->runqueue_ns : 0 };
	Pprof__Sample message = PPROF__SAMPLE__INIT, *list = &message;
	struct labels labels = { .count = 0 };

	for (uint32_t first = 0, end = 1; end <= stack->depth; end++) {
		if (end < stack->depth && stack->frames[end - 1]->inlined)
			continue;
		ids[message.n_location_ids++] =
			location_of(writer, stack->frames + first, end - first);
		first = end;
	}
	add_labels(writer, &labels, sample);
	message.location_ids = ids;
	message.n_values = writer->measure_count;
	message.values = values;
	message.n_labels = labels.count;
	message.labels = labels.list;
	put(writer, (Pprof__Profile){ .n_samples = 1, .samples = &list });
}

static void put_header(struct writer *writer, const struct report *report, bool holders)
{
	const struct profile *profile = report->profile;
	const char *const *names = measures[profile->mode];
	g_autofree char *title = samples_title(report, holders);
	g_autofree char *losses = losses_describe(profile);
	char *empty = "";

	put(writer, (Pprof__Profile){ .n_strings = 1, .strings = &empty });
	for (size_t i = 0; i < MOST_MEASURES && names[i]; i++) {
		Pprof__Measure measure = PPROF__MEASURE__INIT, *list = &measure;

		measure.name_text = text_of(writer, names[i]);
		measure.unit_text = text_of(writer, i ? "nanoseconds" : "count");
		put(writer, (Pprof__Profile){ .n_measures = 1, .measures = &list });
		/* Stores of profiles tell their kinds apart by this. */
		if (!i && mode_shows_locks(profile->mode))
			put(writer, (Pprof__Profile){ .period_measure = &measure, .period = 1 });
		writer->measure_count++;
	}

	int64_t comments[] = { text_of(writer, title), text_of(writer, losses) };
	uint64_t epoch_ns = profile->epoch_ns ? profile->epoch_ns + profile->start_ns : 0;

	put(writer, (Pprof__Profile){ .epoch_ns = (int64_t)epoch_ns,
				      .duration_ns = (int64_t)profile->duration_ns,
				      .n_comment_texts = losses ? 2 : 1,
				      .comment_texts = comments,
				      .default_measure_text = text_of(writer, names[1]) });
}

/* pprof takes the first module for the program. */
static void put_program(struct writer *writer, const GArray *samples)
{
	FOR_EACH (const struct sample, sample, samples) {
		const struct stack *stack = sample->stack;

		for (uint32_t depth = stack->depth; depth--;) {
			const struct frame *frame = stack->frames[depth];

			if (frame->module && frame->kind != FRAME_KERNEL && !frame->plumbing) {
				module_of(writer, frame);
				return;
			}
		}
	}
}

static GHashTable *bytes_table(void)
{
	return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
				     NULL);
}

void pprof_write(FILE *out, const struct report *report, const struct output_options *options)
{
	g_autoptr(GArray) samples = samples_of(report, options->holders);
	g_autoptr(GByteArray) packed = g_byte_array_new();
	g_autoptr(GHashTable) strings =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) modules =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) functions = bytes_table();
	g_autoptr(GHashTable) locations = bytes_table();
	struct writer writer = { .out = out,
				 .packed = packed,
				 .whole_names = options->verbose,
				 .strings = strings,
				 .modules = modules,
				 .functions = functions,
				 .locations = locations };

	/* It fails only without memory, which ends GLib's programs anyway. */
	if (deflateInit2(&writer.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
			 MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		g_error("no memory for compression");
	put_header(&writer, report, options->holders);
	put_program(&writer, samples);
	FOR_EACH (const struct sample, sample, samples)
		put_sample(&writer, sample);
	compress_packed(&writer, Z_FINISH);
	deflateEnd(&writer.gzip);
}
