/* The records of a capture, and one description of each table for both directions. */
#pragma once

#include "formats/wire.h"
#include "model/session.h"

/* Stored, so only ever added to. Readers skip types that they do not know. */
typedef enum fm_record_type {
    FM_RECORD_SESSION,
    FM_RECORD_PROGRESS,
    FM_RECORD_SPACE,
    FM_RECORD_PROCESS,
    FM_RECORD_SHARE,
    FM_RECORD_FRAME,
    FM_RECORD_STACK,
    FM_RECORD_SITE,
    FM_RECORD_EVENT,
    FM_RECORD_NOTE,
    FM_RECORD_PHASE,
    FM_RECORD_PHASE_PEAK,
    FM_RECORD_SPAN,
    FM_RECORD_SETTING,
    FM_RECORD_HOLDER,
    FM_RECORD_CACHE_STATE,
    FM_RECORD_TABLES, /* those above are entries of tables; there is room for more */

    FM_RECORD_LEVELS = 32,
    FM_RECORD_PEAK,
    FM_RECORD_HISTORY,
    FM_RECORD_HOLDINGS,
    FM_RECORD_SUMMARY,
    FM_RECORD_SERIES,
} fm_record_type;

/* What a holdings record gives for each site: a moment's bytes, or one of these. */
enum {
    FM_HOLDING_HIGH = FM_MOMENTS,
    FM_HOLDING_LIVE,
    FM_HOLDINGS
};

/* How a reading in a levels record is given. A space with one process moves just as that process's
 * share does, so half of the readings repeat an earlier one's movement. */
enum {
    FM_READING_PLAIN,
    FM_READING_WITH_HIGH,
    FM_READING_REPEAT,
    FM_READING_FORMS
};

/* The movements spelt out last in one record: a repeat names one by its place in this ring. */
typedef struct fm_movements {
    struct fm_movement {
        int64_t change, excess;
    } ring[32];
    size_t count;
} fm_movements;

/* Names one level of a space or of a share. */
static inline uint32_t fm_gauge_key(bool share, uint32_t index, fm_level level)
{
    return index << 3 | (uint32_t)share << 2 | level;
}

/* Keys and times past these are refused, which bounds what a file can make a reader allocate. */
#define FM_CAPTURE_SPACES 1024
#define FM_CAPTURE_PROCESSES 20000
#define FM_CAPTURE_SHARES 100000
#define FM_CAPTURE_FRAMES 1000000
#define FM_CAPTURE_STACKS 4000000
#define FM_CAPTURE_SITES 500000
#define FM_CAPTURE_EVENTS 10000
#define FM_CAPTURE_PHASES 2048
#define FM_CAPTURE_PHASE_PEAKS 16384
#define FM_CAPTURE_SPANS 4096
#define FM_CAPTURE_SETTINGS 256
#define FM_CAPTURE_HOLDERS 4096
#define FM_CAPTURE_CACHE_STATES 1024
#define FM_CAPTURE_TIME_MAX ((int64_t)1 << 60)

size_t fm_schema_count(const fm_session *session, fm_record_type table);

/* Makes sure that the entry exists, adding blanks up to it. FM_EINPUT past the table's limit. */
int fm_schema_ensure(fm_session *session, fm_record_type table, uint64_t index);

/* The gauge for a key, which must exist. */
fm_gauge *fm_schema_gauge(const fm_session *session, uint32_t key);

void fm_schema_put(fm_buf *out, const fm_session *session, fm_record_type table, uint32_t index);
void fm_schema_put_peak(fm_buf *out, const fm_session *session, uint32_t key);

/* Defines or redefines an entry. FM_EINPUT, and no change to it, if the record is malformed. */
int fm_schema_get(fm_session *session, fm_record_type table, fm_wire *record);
