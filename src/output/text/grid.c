/*
 * Cells are collected as strings and measured. The caller may then narrow or drop columns by
 * setting their widths, before the rows are written.
 */
#include "output/text/grid.h"

#include "analysis/quantity.h"

#define INDENT 1
#define GAP 2

static void row_destroy(void *data)
{
	char **cells = data;

	for (int column = 0; column < GRID_COLUMNS; column++)
		g_free(cells[column]);
	g_free(cells);
}

char **grid_add_row(struct grid *grid)
{
	char **cells = g_new0(char *, GRID_COLUMNS);

	g_ptr_array_add(grid->rows, cells);
	return cells;
}

struct grid grid_start(const char *const headings[GRID_COLUMNS], int first_name, int marked)
{
	struct grid grid = { .rows = g_ptr_array_new_with_free_func(row_destroy),
			     .first_name = first_name,
			     .marked = marked };
	char **cells = grid_add_row(&grid);

	for (int column = 0; column < GRID_COLUMNS; column++)
		cells[column] = g_strdup(headings[column]);
	return grid;
}

void grid_clear(struct grid *grid)
{
	g_ptr_array_unref(grid->rows);
}

char *grid_time_cell(uint64_t ns, bool is_known)
{
	return g_strdup(is_known ? quantity_time(ns).text : "-");
}

void grid_measure(struct grid *grid)
{
	char **headings = grid->rows->pdata[0];

	for (int column = 0; column < GRID_COLUMNS; column++) {
		grid->widths[column] = 0;
		for (guint i = 0; headings[column] && i < grid->rows->len; i++) {
			const char *cell = ((char **)grid->rows->pdata[i])[column];
			int columns = cell ? page_measure(cell) : 0;

			grid->widths[column] = MAX(grid->widths[column], columns);
		}
	}
}

int grid_offset(const struct grid *grid, int column)
{
	int offset = INDENT;

	while (column--)
		offset += grid->widths[column] ? grid->widths[column] + GAP : 0;
	return offset;
}

static void put_row(struct page *page, const struct grid *grid, char **cells, bool heading)
{
	for (int column = 0; column < GRID_COLUMNS; column++) {
		int width = grid->widths[column], start = grid_offset(grid, column);
		enum style style = column == grid->marked ? STYLE_LOCK : STYLE_PLAIN;

		if (!width || !cells[column])
			continue;
		if (column < grid->first_name)
			start += width - page_measure(cells[column]);
		page_tab(page, MAX(start, page->column + 1));
		page_put_within(page, heading ? STYLE_FAINT : style, width, cells[column]);
	}
	page_end_line(page);
}

void grid_put(struct page *page, const struct grid *grid)
{
	for (guint i = 0; i < grid->rows->len; i++)
		put_row(page, grid, grid->rows->pdata[i], !i);
}
