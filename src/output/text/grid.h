/* A table of text in columns: numbers on the left, then names. */
#pragma once

#include "output/text/page.h"

#define GRID_COLUMNS 11

struct grid {
	GPtrArray *rows; /* of vectors of GRID_COLUMNS strings; the headings are the first */
	int widths[GRID_COLUMNS]; /* 0: not shown */
	int first_name;		  /* the columns before it are aligned to the right */
	int marked;		  /* the column that says what a row is */
};

/* A column whose heading is NULL is not shown. */
struct grid grid_start(const char *const headings[GRID_COLUMNS], int first_name, int marked);
void grid_clear(struct grid *grid);
typedef struct grid grid_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(grid_t, grid_clear)

/* The caller fills the cells, which the grid frees. NULL is empty. */
char **grid_add_row(struct grid *grid);
static inline char **grid_row(const struct grid *grid, guint index)
{
	return grid->rows->pdata[index + 1];
}

/* A cell for a time, or "-" if that is not known. */
char *grid_time_cell(uint64_t ns, bool is_known);

/* Sets each width to that of the column's widest cell. */
void grid_measure(struct grid *grid);
/* The columns of the page before one of the grid's. */
int grid_offset(const struct grid *grid, int column);
void grid_put(struct page *page, const struct grid *grid);
