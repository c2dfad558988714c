#include "formats/gmprof.h"
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_format(&fm_gmprof_format, data, size);
}
