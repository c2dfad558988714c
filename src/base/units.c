#include "base/units.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

static const fm_label unknown = {"unknown"};

fm_label fm_bytes_label(int64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    fm_label label = unknown;
    if (bytes >= FM_KIB) {
        double value = (double)bytes / 1024;
        size_t unit = 0;
        for (; value >= 1023.95; unit++)
            value /= 1024;
        snprintf(label.text, sizeof label.text, "%.1f %s", value, units[unit]);
    } else if (fm_known(bytes)) {
        snprintf(label.text, sizeof label.text, "%" PRId64 " B", bytes);
    }
    return label;
}

fm_label fm_duration_label(int64_t ns)
{
    fm_label label = unknown;
    char *out = label.text;
    size_t size = sizeof label.text;
    int64_t s = ns / FM_SECOND;
    if (!fm_known(ns))
        return label;
    if (s < 1)
        snprintf(out, size, "%" PRId64 " ms", ns / FM_MILLISECOND);
    else if (s < 10)
        snprintf(out, size, "%.1f s", (double)ns / FM_SECOND);
    else if (s < 120)
        snprintf(out, size, "%" PRId64 " s", s);
    else if (s < 3600)
        snprintf(out, size, "%" PRId64 " min %02d s", s / 60, (int)(s % 60));
    else if (s < 2 * 86400)
        snprintf(out, size, "%" PRId64 " h %02d min", s / 3600, (int)(s / 60 % 60));
    else
        snprintf(out, size, "%" PRId64 " d %02d h", s / 86400, (int)(s / 3600 % 24));
    return label;
}

fm_label fm_rate_label(double per_second)
{
    int seconds = per_second >= (double)FM_MIB ? 1 : per_second * 60 >= (double)FM_MIB ? 60 : 3600;
    double bytes = FM_MIN(per_second * seconds, (double)FM_BYTES_MAX);
    fm_label label;
    snprintf(label.text, sizeof label.text, "%.30s/%s", fm_bytes_label((int64_t)bytes).text,
             seconds == 1    ? "s"
             : seconds == 60 ? "min"
                             : "h");
    return label;
}

fm_label fm_date_label(int64_t unix_ns)
{
    fm_label label = unknown;
    time_t seconds = unix_ns / FM_SECOND;
    struct tm parts;
    if (fm_known(unix_ns) && localtime_r(&seconds, &parts))
        strftime(label.text, sizeof label.text, "%Y-%m-%d %H:%M:%S", &parts);
    return label;
}

fm_label fm_signal_label(int signal_number)
{
#define NAME(signal) [signal] = #signal
    static const char *const names[] = {
        NAME(SIGHUP),  NAME(SIGINT),  NAME(SIGQUIT), NAME(SIGILL),  NAME(SIGTRAP), NAME(SIGABRT),
        NAME(SIGBUS),  NAME(SIGFPE),  NAME(SIGKILL), NAME(SIGUSR1), NAME(SIGSEGV), NAME(SIGUSR2),
        NAME(SIGPIPE), NAME(SIGALRM), NAME(SIGTERM), NAME(SIGXCPU), NAME(SIGXFSZ), NAME(SIGSYS),
    };
#undef NAME
    fm_label label;
    if (signal_number > 0 && signal_number < (int)FM_COUNT(names) && names[signal_number])
        snprintf(label.text, sizeof label.text, "%s", names[signal_number]);
    else
        snprintf(label.text, sizeof label.text, "signal %d", signal_number);
    return label;
}
