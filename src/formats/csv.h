/* Reading CSV as spreadsheets save it: with commas, semicolons, tabs or bars, quoted cells that
 * may span lines, decimal commas, title rows and blank rows. */
#pragma once

#include "base/number.h"
#include "formats/input.h"

#define FM_CSV_COLUMN_LIMIT 16384
#define FM_CSV_ROW_LINES 64  /* the most lines that one row may span */
#define FM_CSV_TITLE_ROWS 32 /* the most rows above the header */

typedef struct fm_csv {
    /* The current row. Spaces around a cell are dropped, unless it is quoted. */
    FM_VEC(char *) cells;
    int64_t line; /* where the row began */
    bool ended;   /* false if the input ends in this row with no line ending */

    char delimiter;
    size_t width; /* if set, a row with fewer cells, or with more that are not empty, is skipped */

    fm_input *input;
    char thousands;       /* the mark that some cell has proved to be one, or 0 */
    fm_buf text, pending; /* the cells; lines read ahead, each with its NUL */
    size_t pending_count;
    int64_t pending_line;
} fm_csv;

/* Whether one of the first rows has a cell that starts with `name`, in any case: for recognising.
 */
bool fm_csv_head_has(fm_slice head, const char *name);

/* Borrows an input of which nothing has been read, and works out its delimiter. */
fm_csv fm_csv_start(fm_input *input);
void fm_csv_free(fm_csv *csv);

/* Returns 1 with the next row that is not blank, 0 at the end, or an error. A torn or malformed row
 * costs its first line, with a warning on the input. */
int fm_csv_next(fm_csv *csv);

/* Passes over title rows to the one with a cell called `name`, and sets `width` from it. Else
 * FM_EINPUT. */
int fm_csv_header(fm_csv *csv, const char *name);

/* Takes the current row's width, without empty cells at its end, for that of every row. */
void fm_csv_fix_width(fm_csv *csv);

/* The index of the current row's cell called `name`, in any case, or -1. */
int fm_csv_column(const fm_csv *csv, const char *name);

/* The cell's text: "" for a column that is negative or past the end. */
const char *fm_csv_cell(const fm_csv *csv, int column);

/* Returns 1 if the cell starts with a number, else 0. `whole` says that the column was written
 * without fractions, so that "25.073" is thousands. FM_EINPUT, naming the place, where it cannot be
 * told which is meant. */
int fm_csv_number(fm_number *out, fm_csv *csv, int column, bool whole);

/* Whether a CSV cell with this text is written behind an apostrophe. */
bool fm_csv_guarded(const char *text);

/* Appends one cell, quoted as needed, which no spreadsheet takes for a formula. NULL is empty. */
void fm_csv_put(fm_buf *out, const char *text);
