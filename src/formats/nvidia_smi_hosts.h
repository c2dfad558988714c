/* Sorts the rows of an nvidia-smi log into a session for each host and a space for each GPU. A log
 * that merges hosts says so by a column or a label, by UUIDs, or only by its times starting again.
 */
#pragma once

#include "formats/nvidia_smi.h"

#define FM_SMI_GPU_LIMIT 256 /* on one host */

/* Its strings are interned, or NULL. */
typedef struct fm_smi_row {
    int64_t line, time;
    int64_t sizes[FM_SMI_SIZES];
    int64_t index;
    const char *host, *uuid, *bus, *name;
    bool after_header;
} fm_smi_row;

typedef struct fm_smi_card {
    fm_session *session;
    uint32_t space;
    const char *uuid;
    int64_t origin;                     /* the log's time at the session's start */
    int64_t rows, first, latest, pause; /* `pause` is the longest between two rows */
    bool disordered;
} fm_smi_card;

typedef struct fm_smi_host {
    fm_session *session;
    int64_t origin, rows;
} fm_smi_host;

/* Zeroed but for the first group to begin with. */
typedef struct fm_smi_hosts {
    fm_job *out;
    fm_session *first;   /* in `out`, with no spaces; later sessions start as it then is */
    const char *name;    /* of the input */
    size_t gpus_in_turn; /* where no column says which GPU a row is of */
    uint32_t space_flags;

    FM_VEC(fm_smi_host) hosts;
    FM_VEC(fm_smi_card) cards;
    fm_map by_name, by_place, by_uuid;
    uint32_t restarts;
    int64_t start_unix_ns;
} fm_smi_hosts;

/* A row whose time is INT64_MIN only takes its turn. */
int fm_smi_hosts_add(fm_smi_hosts *hosts, const fm_smi_row *row, int64_t used, int64_t total);
void fm_smi_hosts_free(fm_smi_hosts *hosts);
