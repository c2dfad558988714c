/* Gzip, encodings, lines, CSV, and each cell as a number and as a date. */
#include "formats/csv.h"
#include "formats/dates.h"
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fm_input *input = fuzz_input(data, size);
    fm_csv csv = fm_csv_start(input);
    fm_dates dates = {0};
    if (fm_csv_head_has(fm_input_head(input), "name"))
        (void)fm_csv_header(&csv, "name");
    while (fm_csv_next(&csv) > 0) {
        for (int column = 0; column < (int)csv.cells.count; column++) {
            fm_number number;
            int64_t time;
            if (fm_csv_number(&number, &csv, column, column % 2) > 0)
                (void)fm_number_bytes(number.value, fm_number_unit(&number.rest));
            (void)fm_dates_read(&time, &dates, fm_csv_cell(&csv, column));
        }
    }
    (void)fm_dates_start(&dates);
    fm_csv_free(&csv);
    fm_input_free(input);
    return 0;
}
