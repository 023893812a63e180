/* The formats of a report. Each reads only the report, and leaves write errors to its caller. */
#pragma once

#include <stdio.h>

#include "analysis/diff.h"
#include "analysis/report.h"
#include "analysis/trend.h"

struct output_options {
	bool holders; /* stacks are the holders', not the waiters' */
	bool histograms;
	bool verbose;
	bool hide_noise;  /* a table may end before its rows that are too small to matter */
	bool wants_locks; /* the report goes on even where the verdict is final */
	bool in_series;	  /* the report is one of many in a stream */
	bool color;
	uint32_t width;		    /* of the terminal, in columns; 0 if there is none */
	const char *target_options; /* that would trace the same again: "-p 4121 -d 10"; or NULL */
	bool *shows_offsets;	    /* unless NULL, text sets it if it shows a name such as
				       libc.so.6+0x85d6b */
	const struct trend *trend;  /* for a format that has_trend; or NULL */
};

struct format {
	const char *name; /* for all but text, also that of its option */
	const char *extension;
	uint32_t default_top; /* 0: all */
	bool states_losses;   /* else the command must, on standard error */
	void (*write)(FILE *out, const struct report *report, const struct output_options *options);
	bool has_groups;      /* it can show --by */
	bool has_series;      /* one report can follow another */
	bool has_trend;	      /* it shows how the waiting went over time */
	bool merges_families; /* it is for people; those for programs list each member */
	bool is_binary;
	bool has_kernel_addresses; /* text has them too, but only with -v */
	bool has_inversions;	   /* though it does not state losses */
	bool has_worst;		   /* it can show --worst */
	uint32_t default_worst;
	bool of_long_waits; /* it shows waits for locks one by one */
	/* NULL if it cannot show a comparison. */
	void (*write_diff)(FILE *out, const struct diff *diff,
			   const struct output_options *options);
};

extern const struct format *const format_text;

/* NULL if there is none. */
const struct format *format_by_name(const char *name);
/* The one that the file's extension stands for, else text. */
const struct format *format_by_path(const char *path);
/* Whether the extension is well known for a format that is none of these, and is not text. */
bool format_is_foreign(const char *path);

void text_write(FILE *out, const struct report *report, const struct output_options *options);
void json_write(FILE *out, const struct report *report, const struct output_options *options);
void csv_write(FILE *out, const struct report *report, const struct output_options *options);
void folded_write(FILE *out, const struct report *report, const struct output_options *options);
void svg_write(FILE *out, const struct report *report, const struct output_options *options);
void html_write(FILE *out, const struct report *report, const struct output_options *options);
void pprof_write(FILE *out, const struct report *report, const struct output_options *options);
void callgrind_write(FILE *out, const struct report *report, const struct output_options *options);
void dot_write(FILE *out, const struct report *report, const struct output_options *options);
void timeline_write(FILE *out, const struct report *report, const struct output_options *options);

void diff_text_write(FILE *out, const struct diff *diff, const struct output_options *options);
void diff_svg_write(FILE *out, const struct diff *diff, const struct output_options *options);
void diff_json_write(FILE *out, const struct diff *diff, const struct output_options *options);
