/* What the libFuzzer programs share. fuzz_NAME starts from the files in tests/fixtures/NAME. */
#pragma once

#include "formats/format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* An input that holds these bytes. */
fm_input *fuzz_input(const uint8_t *data, size_t size);

/* Analyses and renders the job, so that whatever a reader accepts is also safe to show; frees it.
 */
void fuzz_report(fm_job *job);

/* Reads the bytes as `format`, recognised or not, and reports on them. Returns 0. */
int fuzz_format(const fm_file_format *format, const uint8_t *data, size_t size);
