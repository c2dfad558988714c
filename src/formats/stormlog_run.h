/* Builds a session of the model from one rank's telemetry events. */
#pragma once

#include "formats/telemetry_stream.h"

typedef struct fm_stormlog_run fm_stormlog_run;

/* Fills `session`, which it borrows, with the rank that `first` belongs to. */
int fm_stormlog_run_create(fm_stormlog_run **out, fm_session *session,
                           const fm_telemetry_event *first);
int fm_stormlog_run_add(fm_stormlog_run *run, const fm_telemetry_row *row);
int fm_stormlog_run_finish(fm_stormlog_run *run, const fm_telemetry_entry *entry);
void fm_stormlog_run_free(fm_stormlog_run *run);
