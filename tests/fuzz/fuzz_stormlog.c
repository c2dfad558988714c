/* Stormlog's exports: into the model, and then by the strict rules that Python's loaders use. */
#include "formats/readers.h"
#include "formats/telemetry_stream.h"
#include "harness.h"

/* Whatever was accepted must be written as JSON that parses. */
static int write_again(void *context, const fm_telemetry_row *row)
{
    fm_buf *text = context;
    fm_json_document document = {0};
    fm_buf_clear(text);
    fm_telemetry_json(text, &row->event, FM_TELEMETRY_ITEM);
    if (fm_json_parse_all(&document, text->data, text->size, FM_JSON_PLAIN) < 0 &&
        !document.excessive)
        abort();
    fm_telemetry_csv(text, &row->event, "\n");
    fm_json_document_free(&document);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fm_buf text = {0};
    fm_telemetry_catalog catalog = {0};
    fm_telemetry_visitor visitor = {write_again, &text, .strict = true};
    fm_input *input = fuzz_input(data, size);
    (void)fm_telemetry_stream_input(&catalog, input, &visitor);
    fm_input_free(input);
    fm_telemetry_catalog_free(&catalog);
    fm_buf_free(&text);
    return fuzz_format(&fm_stormlog_format, data, size);
}
