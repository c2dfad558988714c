/* Patterns and insights from profiled calls. A percentile always has something above it, so each
 * test also has a floor. */
#include <math.h>

#include "analyze/stats.h"
#include "analyze/trend.h"
#include "analyzer/analyses.h"

#define LEAST_BYTES (16.0 * FM_MIB)
#define LARGE_BYTES (100.0 * FM_MIB)
#define LEAST_SECONDS 0.01
#define STANDS_OUT 1.5 /* times the median */

typedef struct function {
    double calls, seconds, deviation; /* the mean time of a call, and its spread */
    double growing, growth, allocated;
    double wasteful, efficiency; /* calls, and the sum over them */
    double weight;               /* above 0 if the finding being written names it */
} function;

typedef struct choice {
    double weight;
    size_t index;
} choice;

typedef struct study {
    fm_json *json;
    const fm_call *calls, *end;
    const char *const *names;
    const fm_call_rules *rules;
    FM_VEC(function) functions;
    FM_VEC(choice) chosen;
    double *x, *y; /* room for a value for each call */
} study;

static void summarise(study *s)
{
    for (const fm_call *call = s->calls; call < s->end; call++) {
        function *f = &s->functions.items[call->function];
        double distance = call->seconds - f->seconds, needed = call->peak - call->before;
        f->seconds += distance / ++f->calls;
        f->deviation += distance * (call->seconds - f->seconds);
        f->growing += call->after > call->before;
        f->growth += isnan(call->after - call->before) ? 0 : call->after - call->before;
        f->allocated += fmax(call->allocated, 0);
        /* A call that keeps nothing, such as a training step, has no result to measure against. */
        if (call->allocated >= (double)FM_MIB && needed - call->allocated >= LARGE_BYTES &&
            call->allocated / needed < s->rules->inefficiency) {
            f->wasteful++;
            f->efficiency += call->allocated / needed;
        }
    }
    FM_EACH (f, &s->functions)
        f->deviation = f->calls > 1 ? sqrt(f->deviation / (f->calls - 1)) : 0;
}

static int by_weight(const void *left, const void *right)
{
    const choice *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

/* Lists the functions that have a weight, heaviest first, and clears the weights. */
static size_t choose(study *s)
{
    s->chosen.count = 0;
    FM_EACH (f, &s->functions) {
        if (f->weight > 0)
            s->chosen.items[s->chosen.count++] =
                (choice){f->weight, (size_t)(f - s->functions.items)};
        f->weight = 0;
    }
    FM_SORT(&s->chosen, by_weight);
    return s->chosen.count;
}

static void raise_weight(study *s, const fm_call *call, double weight)
{
    function *f = &s->functions.items[call->function];
    f->weight = fmax(f->weight, weight);
}

static void write_names(const study *s, const char *key, size_t most)
{
    fm_json_array(s->json, key);
    for (size_t i = 0; i < FM_MIN(most, s->chosen.count); i++)
        fm_json_text(s->json, NULL, s->names[s->chosen.items[i].index]);
    fm_json_array_end(s->json);
}

static void begin_pattern(const study *s, const char *type, const char *severity)
{
    fm_json_object(s->json, NULL);
    fm_json_text(s->json, "pattern_type", type);
    fm_json_text(s->json, "severity", severity);
    write_names(s, "affected_functions", SIZE_MAX);
    fm_json_object(s->json, "metrics");
}

static void begin_insight(const study *s, const char *title, bool high, double confidence)
{
    fm_json_object(s->json, NULL);
    fm_json_text(s->json, "title", title);
    fm_json_text(s->json, "impact", high ? "high" : "medium");
    fm_json_real(s->json, "confidence", confidence);
    fm_json_object(s->json, "data");
}

static void end(const study *s)
{
    fm_json_object_end(s->json);
    fm_json_object_end(s->json);
}

static void whole(const study *s, const char *key, double value)
{
    fm_json_integer(s->json, key, (int64_t)fmin(value, (double)FM_BYTES_MAX));
}

static void find_leaks(study *s)
{
    FM_EACH (f, &s->functions) {
        if (f->calls < s->rules->least_calls || f->growing / f->calls <= s->rules->leak_ratio ||
            f->growth <= LARGE_BYTES)
            continue;
        s->chosen.items[0].index = (size_t)(f - s->functions.items);
        s->chosen.count = 1;
        begin_pattern(s, "memory_leak", f->growth > (double)FM_GIB ? "critical" : "warning");
        whole(s, "total_memory_growth", f->growth);
        fm_json_real(s->json, "average_growth_per_call", f->growth / f->calls);
        fm_json_real(s->json, "positive_growth_ratio", f->growing / f->calls);
        whole(s, "call_count", f->calls);
        end(s);
    }
}

static void find_fragmentation(study *s)
{
    size_t count = 0;
    double pool = 0, fullest = 0, limit = s->rules->fragmentation;
    for (const fm_call *call = s->calls; call < s->end; call++) {
        double share = (call->reserved - call->after) / call->reserved;
        pool = fmax(pool, call->reserved);
        fullest = fmax(fullest, fmax(call->peak, call->after));
        if (isfinite(share))
            s->x[count++] = share;
        if (share > limit)
            raise_weight(s, call, share);
    }
    fm_spread spread = fm_stats_spread(s->x, count);
    if (!choose(s) || spread.mean <= limit || !fm_pool_is_idle(pool, fullest, limit))
        return;
    begin_pattern(s, "fragmentation", spread.mean > 0.5 ? "critical" : "warning");
    fm_json_real(s->json, "average_fragmentation", spread.mean);
    fm_json_real(s->json, "max_fragmentation", spread.most);
    whole(s, "high_fragmentation_functions", (double)s->chosen.count);
    end(s);
}

static void find_waste(study *s)
{
    double sum = 0;
    FM_EACH (f, &s->functions) {
        f->weight = f->wasteful >= s->rules->least_calls ? f->wasteful : 0;
        sum += f->weight > 0 ? f->efficiency / f->wasteful : 0;
    }
    if (!choose(s))
        return;
    begin_pattern(s, "inefficient_allocation", "warning");
    whole(s, "inefficient_function_count", (double)s->chosen.count);
    fm_json_real(s->json, "average_efficiency", sum / (double)s->chosen.count);
    end(s);
}

static void find_spikes(study *s)
{
    size_t count = 0, spikes = 0;
    for (const fm_call *call = s->calls; call < s->end; call++)
        if (call->allocated > 0)
            s->x[count++] = call->allocated;
    if (count < 3)
        return;
    double median = fm_stats_median(s->x, count), upper = fm_stats_quantile(s->x, count, 0.75);
    double fence = upper + 1.5 * (upper - fm_stats_quantile(s->x, count, 0.25));
    for (const fm_call *call = s->calls; call < s->end; call++) {
        if (call->allocated > fence && call->allocated - median >= LEAST_BYTES) {
            raise_weight(s, call, call->allocated);
            spikes++;
        }
    }
    if (!choose(s))
        return;
    begin_pattern(s, "memory_spikes", spikes >= 5 ? "critical" : "warning");
    whole(s, "spike_count", (double)spikes);
    fm_json_real(s->json, "spike_threshold", fence);
    whole(s, "max_allocation", s->x[count - 1]);
    fm_json_real(s->json, "median_allocation", median);
    end(s);
}

static void find_repeats(study *s)
{
    FM_EACH (f, &s->functions)
        if (f->calls >= 10 && f->allocated >= (double)FM_MIB &&
            f->allocated / f->calls < 50.0 * FM_MIB)
            f->weight = f->allocated;
    size_t count = choose(s);
    if (!count)
        return;
    s->chosen.count = FM_MIN(count, 5);
    double total = 0;
    FM_EACH (each, &s->chosen)
        total += each->weight;
    begin_pattern(s, "repeated_allocations", "info");
    whole(s, "function_count", (double)count);
    write_names(s, "total_impact_functions", 5);
    whole(s, "total_memory_from_repeated", total);
    end(s);
}

static void find_slow(study *s)
{
    size_t count = 0;
    FM_EACH (f, &s->functions)
        if (f->calls >= s->rules->least_calls)
            s->x[count++] = f->seconds;
    double bar = fm_stats_quantile(s->x, count, s->rules->slow_percentile);
    double least = fmax(LEAST_SECONDS, STANDS_OUT * fm_stats_median(s->x, count));
    FM_EACH (f, &s->functions)
        if (f->calls >= s->rules->least_calls && f->seconds > bar && f->seconds >= least)
            f->weight = f->seconds;
    if (!choose(s))
        return;
    begin_insight(s, "Slow Function Detection", s->chosen.count > 3, 0.8);
    write_names(s, "slow_functions", 5);
    fm_json_text(s->json, "slowest_function", s->names[s->chosen.items[0].index]);
    fm_json_real(s->json, "slowest_time", s->chosen.items[0].weight);
    fm_json_real(s->json, "threshold", bar);
    end(s);
}

static void find_uneven(study *s)
{
    FM_EACH (f, &s->functions)
        if (f->calls >= s->rules->least_calls && f->deviation >= LEAST_SECONDS &&
            f->deviation > f->seconds / 2)
            f->weight = f->deviation / f->seconds;
    if (!choose(s))
        return;
    begin_insight(s, "Inconsistent Execution Times", false, 0.7);
    write_names(s, "variable_functions", SIZE_MAX);
    fm_json_array(s->json, "highest_variance");
    fm_json_text(s->json, NULL, s->names[s->chosen.items[0].index]);
    fm_json_real(s->json, NULL, s->chosen.items[0].weight);
    fm_json_array_end(s->json);
    end(s);
}

static double rate(const fm_call *call)
{
    return call->seconds > 0 ? call->allocated / call->seconds : 0;
}

static void find_intensive(study *s)
{
    size_t count = 0;
    for (const fm_call *call = s->calls; call < s->end; call++) {
        if (rate(call) > 0) {
            s->x[count] = rate(call);
            s->y[count++] = call->allocated;
        }
    }
    double bar = fm_stats_quantile(s->x, count, s->rules->memory_percentile);
    /* A call that was only quicker than its like is not intensive. */
    double least = fmax(LEAST_BYTES, STANDS_OUT * fm_stats_median(s->y, count));
    for (const fm_call *call = s->calls; call < s->end; call++)
        if (rate(call) > bar && call->allocated >= least)
            raise_weight(s, call, rate(call));
    if (!choose(s))
        return;
    begin_insight(s, "Memory-Intensive Functions", false, 0.75);
    write_names(s, "memory_intensive_functions", 5);
    fm_json_real(s->json, "threshold_ratio", bar);
    end(s);
}

static void find_correlation(study *s)
{
    size_t count = 0;
    for (const fm_call *call = s->calls; call < s->end; call++) {
        s->x[count] = call->seconds;
        s->y[count] = call->allocated;
        count += !isnan(call->allocated);
    }
    fm_spread sizes = fm_stats_spread(s->y, count);
    double r = fm_stats_fit(s->x, s->y, count).r;
    if (count < 10 || sizes.most - sizes.least < LEAST_BYTES || !(fabs(r) > 0.7))
        return;
    begin_insight(s, "Time-Memory Correlation", false, 0.8);
    fm_json_real(s->json, "correlation_coefficient", r);
    fm_json_text(s->json, "interpretation", r > 0 ? "positive" : "negative");
    end(s);
}

static void find_growth(study *s)
{
    size_t count = 0;
    for (const fm_call *call = s->calls; call < s->end; call++) {
        s->x[count] = call->start - s->calls->start;
        s->y[count] = call->after;
        count += !isnan(call->after);
    }
    fm_fit fit = fm_stats_fit(s->x, s->y, count);
    if (count < 5 || !(fit.r > 0.5 && fit.p < 0.05) ||
        !fm_trend_keeps_rising(s->y, count, LEAST_BYTES))
        return;
    begin_insight(s, "Memory Growth Trend", fit.slope > 1e6, fit.r);
    fm_json_real(s->json, "growth_rate", fit.slope);
    fm_json_real(s->json, "correlation", fit.r);
    fm_json_real(s->json, "p_value", fit.p);
    fm_json_real(s->json, "time_span", s->x[count - 1] - s->x[0]);
    end(s);
}

static void write_all(study *s)
{
    summarise(s);
    fm_json_array(s->json, "patterns");
    find_leaks(s);
    find_fragmentation(s);
    find_waste(s);
    find_spikes(s);
    find_repeats(s);
    fm_json_array_end(s->json);
    fm_json_array(s->json, "insights");
    find_slow(s);
    find_uneven(s);
    find_intensive(s);
    find_correlation(s);
    find_growth(s);
    fm_json_array_end(s->json);
}

int fm_analyzer_calls(fm_json *json, const fm_call *calls, size_t count, const char *const *names,
                      size_t functions, const fm_call_rules *rules)
{
    study s = {json,  calls, calls + count,
               names, rules, .x = calloc(2 * count + 1, sizeof(double))};
    int rc = s.x ? FM_EXTEND(&s.functions, functions) : fm_fail_memory();
    rc = rc < 0 ? rc : FM_RESERVE(&s.chosen, functions + 1);
    if (rc == 0) {
        s.y = s.x + count;
        write_all(&s);
    }
    free(s.x);
    FM_RELEASE(&s.functions);
    FM_RELEASE(&s.chosen);
    return rc;
}
