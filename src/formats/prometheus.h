/* Prometheus's text format. */
#pragma once

#include "base/buf.h"
#include "model/session.h"

/* Appends each space's last levels, its peaks and its largest lines. Unknowns are left out. */
void fm_prometheus_write(fm_buf *out, fm_session *const *sessions, size_t count);
