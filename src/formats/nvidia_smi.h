/* What the parts of the reader of `nvidia-smi --query-gpu=... --format=csv` logs share. */
#pragma once

#include "formats/csv.h"

typedef enum fm_smi_field {
    FM_SMI_USED,
    FM_SMI_TOTAL,
    FM_SMI_FREE,
    FM_SMI_SIZES, /* the number of those above */
    FM_SMI_TIME = FM_SMI_SIZES,
    FM_SMI_DATE, /* where the time of day has a column of its own */
    FM_SMI_HOST,
    FM_SMI_INDEX,
    FM_SMI_UUID,
    FM_SMI_BUS,
    FM_SMI_NAME,
    FM_SMI_FIELDS,
} fm_smi_field;

typedef struct fm_smi_columns {
    int at[FM_SMI_FIELDS];       /* or -1 */
    int64_t units[FM_SMI_SIZES]; /* for cells that give none */
    /* There is no header, so the sizes are in the file's order and have yet to be told apart. */
    bool guessed;
    bool vague_index; /* its heading, such as "gpu", could mean something else */
    bool loose;       /* and so could that of used memory, such as "gpu_mem_mb" */
} fm_smi_columns;

/* What most of a log's first rows are like. */
typedef struct fm_smi_shape {
    size_t cells; /* 0 if no number is the usual one */
    bool dated;   /* they start with a date */
} fm_smi_shape;

fm_smi_shape fm_smi_shape_of(fm_slice head, char delimiter);

/* Whether the columns give used memory, or the two that it follows from. */
static inline bool fm_smi_has_memory(const fm_smi_columns *columns)
{
    const int *at = columns->at;
    return at[FM_SMI_USED] >= 0 || (at[FM_SMI_TOTAL] >= 0 && at[FM_SMI_FREE] >= 0);
}

/* The length of the "node1: " or "3: " that pdsh or srun --label put before a line, or 0. */
size_t fm_smi_label_size(const char *line);

bool fm_smi_recognise(fm_slice head);

/* Whether the current row is a header, and if so what it says. */
bool fm_smi_header(fm_smi_columns *out, const fm_csv *csv);

/* Whether the current row is data with units, and if so what its columns seem to be. */
bool fm_smi_guess(fm_smi_columns *out, const fm_csv *csv);
