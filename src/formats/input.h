/* One stream of input: a file, a pipe or "-" for stdin, gzipped or not.
 *
 * Text comes out as UTF-8 without a byte-order mark, whether it was that, UTF-16 or UTF-32. Other
 * content comes out as it is. Calls for chunks and for lines may be mixed.
 */
#pragma once

#include "base/buf.h"
#include "base/units.h"
#include "model/job.h"

#define FM_INPUT_HEAD ((size_t)(64 * FM_KIB))
#define FM_LINE_LIMIT ((size_t)(16 * FM_MIB))
#define FM_INPUT_LIMIT (256 * FM_GIB) /* after decompression */

typedef struct fm_input fm_input;

typedef struct fm_slice {
    const char *data;
    size_t size;
} fm_slice;

typedef struct fm_input_line {
    char *text; /* without its ending, and followed by a NUL; the caller may change it */
    size_t size;
    int64_t number; /* from 1 */
    bool ended;     /* false for a last line that has no ending, and so may be torn */
} fm_input_line;

int fm_input_open(fm_input **out, const char *path);
void fm_input_free(fm_input *input);

/* The path, or "stdin". */
const char *fm_input_name(const fm_input *input);

/* The first FM_INPUT_HEAD bytes, or all if there are fewer. A NUL comes somewhere after them.
 * Lasts until the first read. */
fm_slice fm_input_head(const fm_input *input);

/* Each returns 1 with something that lasts until the next call, 0 at the end, or an error. A line
 * ends at LF, CRLF or CR; one longer than FM_LINE_LIMIT is FM_EINPUT. Gzip that is cut short or
 * damaged ends early, with a warning. */
int fm_input_chunk(fm_slice *out, fm_input *input);
int fm_input_next_line(fm_input_line *out, fm_input *input);

/* Remembers the warning "NAME, line N: CAUSE; the line was skipped." The first few are kept, and
 * the rest counted. */
FM_PRINTF(3, 4) void fm_input_skip(fm_input *input, int64_t line, const char *format, ...);

/* A warning about a line that was read. */
void fm_input_remark(fm_input *input, int64_t line, const char *text);

/* Moves the warnings so far to the job. The loader does so for the input that it opened. */
int fm_input_warn(fm_job *job, fm_input *input);

/* The first warning, or NULL: the likely cause when nothing at all could be read. */
const char *fm_input_first_warning(const fm_input *input);

/* Hears how far the calling thread's inputs have been read, in the file's own bytes, a few times a
 * second once reading has taken a while. `total` is FM_UNKNOWN for a pipe. When an input that it
 * has heard of is freed, it is called with a NULL name. */
typedef void fm_progress(const char *name, int64_t done, int64_t total);
void fm_input_set_progress(fm_progress *progress);

/* Takes the next line that is not empty from the front of `rest`. */
bool fm_slice_line(fm_slice *out, fm_slice *rest);

/* Whether `text` occurs in the slice. */
bool fm_slice_has(fm_slice slice, const char *text);
