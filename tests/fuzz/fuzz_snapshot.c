#include "formats/readers.h"
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_format(&fm_snapshot_format, data, size);
}
