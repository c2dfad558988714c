#include "formats/gmprof.h"

#include "base/text.h"

static void put_stamp(fm_buf *out, int64_t unix_ns)
{
    fm_buf_printf(out, "%s.%03d", fm_date_label(unix_ns).text,
                  (int)(unix_ns % FM_SECOND / FM_MILLISECOND));
}

void fm_gmprof_put_header(fm_buf *out, const char *command, int pid, bool children,
                          const char *device, int64_t interval, int64_t start_unix_ns)
{
    fm_buf_text(out, "# gmprof profiling data\n");
    if (command) {
        char line[1024];
        fm_text_printable(line, sizeof line, command);
        fm_buf_printf(out, "# command: %s\n", line);
    }
    fm_buf_printf(out,
                  "# pid: %d\n# include_children: %s\n# device: %s\n"
                  "# interval: %g\n# start_time: ",
                  pid, children ? "True" : "False", device, (double)interval / FM_SECOND);
    put_stamp(out, start_unix_ns);
    fm_buf_text(out, "\ntimestamp vram_mib scope\n");
}

void fm_gmprof_put_row(fm_buf *out, int64_t unix_ns, int64_t bytes, bool whole_device)
{
    put_stamp(out, unix_ns);
    fm_buf_printf(out, " %.3f %s\n", (double)bytes / FM_MIB,
                  whole_device ? "device_total" : "process");
}

void fm_gmprof_put_gap(fm_buf *out)
{
    fm_buf_text(out, "# " FM_GMPROF_GAP "\n");
}
