#include "formats/dates.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/number.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DAY (86400 * FM_SECOND)
#define SERIAL_DAY_OF_1970 25569
#define EARLIEST_UNIX (100000000 * FM_SECOND) /* less is a count from some other start */

/* Reads one to four digits, or gives NULL. NULL stays NULL, so that calls can be chained. */
static const char *field(int *out, const char *text)
{
    size_t size = text ? strspn(text, "0123456789") : 0;
    if (!size || size > 4)
        return NULL;
    *out = 0;
    for (size_t i = 0; i < size; i++)
        *out = *out * 10 + (text[i] - '0');
    return text + size;
}

static const char *after(const char *text, const char *marks)
{
    return text && *text && strchr(marks, *text) ? text + 1 : NULL;
}

static int64_t midnight(int year, int month, int day)
{
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    if (year < 1971 || year > 2200 || month < 1 || month > 12 || day < 1 || day > 31)
        return FM_UNKNOWN;
    return timegm(&date) * FM_SECOND;
}

static const char *read_day(int64_t out[2], const char *text)
{
    int a = 0, b = 0, c = 0;
    const char *mark = field(&a, text);
    text = field(&c, after(field(&b, after(mark, "/-.")), "/-."));
    if (!text)
        return NULL;
    int year = c < 100 ? c + 2000 : c;
    out[1] = a > 31 ? midnight(a, b, c) : midnight(year, b, a);
    out[0] = a > 31 || *mark == '.' ? out[1] : midnight(year, a, b);
    return fm_known(out[0]) || fm_known(out[1]) ? text : NULL;
}

static const char *read_clock(int64_t *out, const char *text)
{
    int hour = 0, minute = 0, second = 0;
    text = field(&minute, after(field(&hour, text), ":"));
    text = after(text, ":") ? field(&second, text + 1) : text;
    if (!text || hour > 23 || minute > 59 || second > 60)
        return NULL;
    *out = 0;
    if (after(text, ".,"))
        for (int64_t place = FM_SECOND / 10; *++text >= '0' && *text <= '9'; place /= 10)
            *out += (*text - '0') * place;
    const char *half = text + strspn(text, " ");
    if (strncasecmp(half, "AM", 2) == 0 || strncasecmp(half, "PM", 2) == 0) {
        hour = hour % 12 + ((*half | 0x20) == 'p' ? 12 : 0);
        text = half + 2;
    }
    *out += ((hour * 60 + minute) * 60 + second) * FM_SECOND;
    return text;
}

static const char *read_zone(int64_t *time, bool *zoned, const char *text)
{
    int hours = 0, minutes = 0;
    const char *end = field(&hours, after(text, "+-"));
    *zoned = end || *text == 'Z';
    if (!end)
        return text + *zoned;
    if (end - text > 3) {
        minutes = hours % 100;
        hours /= 100;
    } else if (after(end, ":")) {
        end = field(&minutes, end + 1);
    }
    *time -= (int64_t)(*text == '-' ? -60 : 60) * (hours * 60 + minutes) * FM_SECOND;
    return end;
}

static const char *read_date(int64_t out[2], bool *zoned, const char *text)
{
    int64_t time = 0;
    text = after(read_day(out, text), " T_,\t");
    text = text ? read_clock(&time, text + strspn(text, " ")) : NULL;
    text = text ? read_zone(&time, zoned, text) : NULL;
    for (int order = 0; text && order < 2; order++)
        out[order] += fm_known(out[order]) ? time : 0;
    return text;
}

/* As date(1) prints it: "Mon Apr 25 16:06:10 UTC 2026" or "Mon 25 Apr 2026 04:06:10 PM UTC". */
static const char *read_worded(int64_t out[2], bool *zoned, const char *text)
{
    static const char months[] = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec ";
    char month[5] = "";
    int day = 0, year = 0;
    if (strspn(text, LETTERS) != 3 || text[3] != ' ')
        return NULL;
    text += 3 + strspn(text + 3, " ");
    const char *after_day = after(field(&day, text), " ");
    text = after_day ? after_day : text;
    const char *place = memccpy(month, text, 0, 4) ? NULL : strstr(months, month);
    if (!place || month[3] != ' ')
        return NULL;
    text = after(field(after_day ? &year : &day, text + 4 + (text[4] == ' ')), " ");
    int64_t time = 0;
    if (!text || !(text = read_clock(&time, text)))
        return NULL;
    size_t zone = *text == ' ' ? strspn(text + 1, LETTERS) : 0;
    *zoned = zone == 3 && strncmp(text + 1, "UTC", 3) == 0;
    text += zone ? zone + 1 : 0;
    text = after_day ? text : field(&year, after(text, " "));
    int64_t start = midnight(year, (int)(place - months) / 4 + 1, day);
    out[0] = out[1] = start + time;
    return fm_known(start) ? text : NULL;
}

/* "06:10.8" is what a spreadsheet leaves of a time with milliseconds: minutes and seconds. */
static const char *read_hourless(int64_t *out, const char *text)
{
    int minute = 0, second = 0, tenth = 0;
    const char *mark = field(&second, after(field(&minute, text), ":"));
    text = field(&tenth, after(mark, ".,"));
    *out = ((minute * 60 + second) * 10 + tenth) * (FM_SECOND / 10);
    return text && text == mark + 2 && minute < 60 && second < 60 ? text : NULL;
}

static const char *read_time_of_day(int64_t out[2], fm_dates *dates, const char *text)
{
    int64_t time;
    int ignored;
    bool hourless = !after(field(&ignored, after(field(&ignored, text), ":")), ":");
    if (dates->begun ? hourless != dates->hourless : hourless && !dates->may_be_hourless)
        return NULL;
    text = hourless ? read_hourless(&time, text) : read_clock(&time, text);
    if (!text || dates->latest > 10000 * DAY)
        return NULL;
    int64_t turn = hourless ? DAY / 24 : DAY;
    time += dates->latest / turn * turn;
    time += time < dates->latest - turn / 2 ? turn : 0;
    time -= dates->begun && time > dates->latest + turn - 60 * FM_SECOND && time >= turn ? turn : 0;
    out[0] = out[1] = dates->latest = time;
    dates->dayless = true;
    dates->hourless = hourless;
    return text;
}

static int64_t unit_of(long double first)
{
    if (first > 40000 && first < 60000 && first != floorl(first))
        return DAY;
    int64_t unit = FM_SECOND;
    while (unit > 1 && first * (long double)unit > 8e18L)
        unit /= 1000;
    return unit;
}

static const char *read_count(int64_t out[2], fm_dates *dates, const char *text)
{
    fm_number number;
    /* A time that a spreadsheet cut to "1.76E+09" no longer tells rows apart. */
    if (!fm_number_read(&number, text) || *number.rest || number.scientific)
        return NULL;
    int64_t unit = dates->begun ? dates->unit : unit_of(number.value);
    long double time = (number.value - (unit == DAY ? SERIAL_DAY_OF_1970 : 0)) * (long double)unit;
    if (time < 0 || time > 8e18L)
        return NULL;
    out[0] = out[1] = llroundl(time);
    /* A Unix time that has lost digits. */
    if (dates->begun && dates->first[0] >= EARLIEST_UNIX && out[0] < dates->first[0] / 2)
        return NULL;
    dates->unit = unit;
    dates->zoned = unit != DAY;
    return number.rest;
}

const char *fm_dates_read(int64_t *out, fm_dates *dates, const char *text)
{
    int64_t times[2];
    bool zoned = false;
    bool dated = !dates->unit && !dates->dayless;
    const char *rest = dated ? read_date(times, &zoned, text) : NULL;
    if (!rest && dated)
        rest = read_worded(times, &zoned, text);
    if (!rest && (dates->dayless || !dates->begun))
        rest = read_time_of_day(times, dates, text);
    if (!rest && (dates->unit || !dates->begun))
        rest = read_count(times, dates, text);
    if (!rest)
        return NULL;
    if (!dates->begun) {
        memcpy(dates->first, times, sizeof times);
        dates->zoned |= zoned;
        dates->begun = true;
    }
    /* Where both orders fit, the wrong one turns a day into a month. */
    bool any = false;
    for (int order = 0; order < 2; order++) {
        if (!fm_known(times[order]) || !fm_known(dates->first[order]))
            continue;
        int64_t since = times[order] - dates->first[order];
        *out = any && llabs(*out) < llabs(since) ? *out : since;
        any = true;
    }
    return any ? rest : NULL;
}

int64_t fm_dates_start(const fm_dates *dates)
{
    int64_t first = FM_MAX(dates->first[0], dates->first[1]);
    int64_t other = FM_MIN(dates->first[0], dates->first[1]);
    if (first < EARLIEST_UNIX || (fm_known(other) && other != first))
        return FM_UNKNOWN;
    if (dates->zoned)
        return first;
    struct tm date;
    time_t seconds = first / FM_SECOND;
    gmtime_r(&seconds, &date);
    date.tm_isdst = -1;
    return mktime(&date) * FM_SECOND + first % FM_SECOND;
}
