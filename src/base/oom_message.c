#include "base/oom_message.h"

#include <limits.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

#define SPACES " \t\r\n"

enum {
    MESSAGE_LIMIT = 4096
};

/* In a pattern, a space is any white space, % is a size with its unit, # is a whole number, and *
 * is the rest of the line up to the pattern's next character. */

static const struct opening {
    const char *pattern;
    fm_oom_backend backend;
    bool warning;
} openings[] = {
    {"CUDA out of memory", FM_OOM_CUDA, false},
    {"HIP out of memory", FM_OOM_HIP, false},
    {"XPU out of memory", FM_OOM_XPU, false},
    {"NPU out of memory", FM_OOM_NPU, false},
    {"Triton Error [CUDA]: out of memory", FM_OOM_CUDA, false},
    {"Failed to CUDA calloc %", FM_OOM_CUDA, false},
    {"No available memory for the cache blocks", FM_OOM_VLLM, false},
    {"is less than desired GPU memory utilization", FM_OOM_VLLM, false},
    {"CUDA error: out of memory", FM_OOM_CUDA, false},
    {"CUDA driver error: out of memory", FM_OOM_CUDA, false},
    {"cuda runtime error (2) : out of memory", FM_OOM_CUDA, false},
    {"Cuda failure 2 'out of memory'", FM_OOM_CUDA, false},
    {"cudaErrorMemoryAllocation", FM_OOM_CUDA, false},
    {"CUDA_ERROR_OUT_OF_MEMORY", FM_OOM_CUDA, true},
    {"CudaAPIError: [2] Call to cuMemAlloc", FM_OOM_CUDA, false},
    {"Cuda failure 'out of memory'", FM_OOM_CUDA, false},
    {"CUDA failure 2: out of memory", FM_OOM_CUDA, false},
    {"allocating % on device #: cudaMalloc failed", FM_OOM_CUDA, false},
    {"cudaMalloc failed: out of memory", FM_OOM_CUDA, false},
    {"Out of memory error on GPU #. Cannot allocate", FM_OOM_CUDA, false},
    {"std::bad_alloc: out_of_memory", FM_OOM_CUDA, false},
    {"std::bad_alloc: CUDA error", FM_OOM_CUDA, false},
    {"CUBLAS_STATUS_ALLOC_FAILED", FM_OOM_CUDA, false},
    {"CUDNN_STATUS_ALLOC_FAILED", FM_OOM_CUDA, false},
    {"HIP error: out of memory", FM_OOM_HIP, false},
    {"Allocation on device # would exceed allowed memory", FM_OOM_CUDA, false},
    {"OutOfMemoryError: Allocation on device", FM_OOM_CUDA, false},
    {"memory allocation failed with OOM on device", FM_OOM_CUDA, true},
    {"MPS backend out of memory", FM_OOM_MPS, false},
    {"Invalid buffer size: %", FM_OOM_MPS, false},
    {"DefaultCPUAllocator: can't allocate memory", FM_OOM_CPU, false},
    {"DefaultCPUAllocator: not enough memory", FM_OOM_CPU, false},
    {"Unable to allocate % for an array", FM_OOM_CPU, false},
    {"Torch: not enough memory: you tried", FM_OOM_CPU, false},
    {"unable to mmap % from file <*>: Cannot allocate memory", FM_OOM_CPU, false},
    {"memory allocation of % failed", FM_OOM_CPU, false},
    {"std::bad_alloc", FM_OOM_CPU, false},
    {"OSError: [Errno 12] Cannot allocate memory", FM_OOM_CPU, false},
    {"ArrowMemoryError: malloc of size # failed", FM_OOM_CPU, false},
    {"ArrowMemoryError: realloc of size # failed", FM_OOM_CPU, false},
    {"MemoryError", FM_OOM_CPU, false},
    {"OOM when allocating tensor", FM_OOM_TENSORFLOW, false},
    {"device:GPU:#}} failed to allocate memory", FM_OOM_TENSORFLOW, false},
    {"ResourceExhaustedError: failed to allocate memory", FM_OOM_TENSORFLOW, false},
    {"failed to allocate memory", FM_OOM_TENSORFLOW, false},
    {"device:GPU:# in order to run *: Dst tensor is not initialized", FM_OOM_TENSORFLOW, false},
    {"Out of memory while trying to allocate", FM_OOM_XLA, false},
    {"RESOURCE_EXHAUSTED: Out of memory", FM_OOM_XLA, false},
    {"Resource exhausted: Out of memory", FM_OOM_XLA, false},
    {"RESOURCE_EXHAUSTED: Failed to allocate request for", FM_OOM_XLA, false},
    {"Error allocating device buffer: RESOURCE_EXHAUSTED", FM_OOM_XLA, false},
    {"RESOURCE_EXHAUSTED: Error allocating device buffer", FM_OOM_XLA, false},
    {"Error allocating device buffer: Attempting to allocate", FM_OOM_XLA, false},
    {"Attempting to allocate %. That was not possible", FM_OOM_XLA, false},
    {"Attempting to reserve % at the bottom of memory", FM_OOM_XLA, false},
    {"Ran out of memory in memory space hbm", FM_OOM_XLA, false},
    {"Allocator (GPU_#_bfc) ran out of memory", FM_OOM_XLA, true},
    {"Out of memory allocating % (allocated so far", FM_OOM_CUPY, false},
    {"out of memory to allocate % (total", FM_OOM_CUPY, false},
};

#define FIELD(name) offsetof(fm_oom_message, name)

static const struct phrase {
    const char *pattern;
    size_t field;
} phrases[] = {
    {"to allocate %", FIELD(tried)},
    {"memory allocating %", FIELD(tried)},
    {"allocate request for %", FIELD(tried)},
    {"Invalid buffer size: %", FIELD(tried)},
    {"Requested : %", FIELD(tried)},
    {"Attempting to reserve %", FIELD(tried)},
    {"hbm. Used % of", FIELD(tried)},
    {"allocating % on device", FIELD(tried)},
    {"Cannot allocate % memory on GPU", FIELD(tried)},
    {"CUDA calloc %", FIELD(tried)},
    {"unable to mmap %", FIELD(tried)},
    {"allocation of % failed", FIELD(tried)},
    {"Requested memory: %", FIELD(tried)},
    {"of % hbm", FIELD(capacity)},
    {"% total capacity", FIELD(capacity)},
    {"total capacity of %", FIELD(capacity)},
    {"total capacty of %", FIELD(capacity)},
    {"Device limit : %", FIELD(capacity)},
    {"of which % is free", FIELD(free)},
    {"; % free", FIELD(free)},
    {"There are % free", FIELD(free)},
    {"available memory is only %", FIELD(free)},
    {"Free (according to CUDA): %", FIELD(free)},
    {"% already allocated", FIELD(allocated)},
    {"% is allocated by PyTorch", FIELD(allocated)},
    {"MPS allocated: %", FIELD(allocated)},
    {"allocated so far: %", FIELD(allocated)},
    {"Currently allocated : %", FIELD(allocated)},
    {"% reserved in total", FIELD(reserved)},
    {"% is reserved by PyTorch but unallocated", FIELD(reserved_unallocated)},
    {"% cached)", FIELD(reserved_unallocated)},
    {"% allocated in private pools", FIELD(private_pools)},
    {"this process has %", FIELD(this_process)},
    {"other allocations: %", FIELD(other)},
    {"% allowed;", FIELD(limit)},
    {"max allowed: %", FIELD(limit)},
    {"limit set to: %", FIELD(limit)},
};

typedef struct found {
    int64_t size, number;
    const char *end;
} found;

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static const char *read_size(int64_t *out, const char *text)
{
    fm_number number;
    if (!is_digit(*text) || !fm_number_read(&number, text))
        return NULL;
    /* NumPy writes "745. GiB". */
    text = number.rest + fm_text_starts(number.rest, ". ");
    text += strspn(text, SPACES);
    int64_t unit = fm_number_unit(&text);
    *out = fm_number_bytes(number.doubtful == ',' ? number.value * 1000 : number.value, unit);
    return unit ? text : NULL;
}

static const char *read_number(int64_t *out, const char *text)
{
    const char *start = text;
    for (*out = 0; is_digit(*text) && text - start < 18; text++)
        *out = *out * 10 + (*text - '0');
    return text > start && !is_digit(*text) ? text : NULL;
}

static bool match(found *out, const char *text, const char *pattern)
{
    for (; *pattern && text; pattern++) {
        if (*pattern == '%')
            text = read_size(&out->size, text);
        else if (*pattern == '#')
            text = read_number(&out->number, text);
        else if (*pattern == ' ')
            text += strspn(text, SPACES);
        else if (*pattern == '*')
            text += strcspn(text, (char[]){pattern[1], '\n', 0});
        else
            text = *text == *pattern ? text + 1 : NULL;
    }
    out->end = text;
    return text != NULL;
}

static bool find(found *out, const char *text, const char *pattern)
{
    for (const char *at = text; *at; at++) {
        bool inside_number = at > text && (is_digit(at[-1]) || at[-1] == '.') && is_digit(*at);
        if (!inside_number && match(out, at, pattern))
            return true;
    }
    return false;
}

static const struct opening *opening_at(const char *at)
{
    found ignored;
    for (size_t i = 0; i < FM_COUNT(openings); i++)
        if (*at == openings[i].pattern[0] && match(&ignored, at, openings[i].pattern))
            return &openings[i];
    return NULL;
}

static bool ends_line(const char *text)
{
    return strchr("\r\n", text[strspn(text, " ")]) != NULL;
}

/* "MemoryError" is also a word in source lines and prose. As an exception it ends its line, or a
 * colon follows and no keyword comes before. */
static bool is_raised(const char *text, const char *at)
{
    const char *end = at + strlen("MemoryError");
    const char *before = at;
    while (before > text && before[-1] == ' ')
        before--;
    bool alone = before == text || strchr("\n:]|)>", before[-1]);
    return alone && (*end == ':' || ends_line(end));
}

/* Any program may say "failed to allocate memory". TensorFlow's graphs say it with nothing else. */
static bool is_meant(const struct opening *opening, const char *text, const char *at)
{
    if (strcmp(opening->pattern, "MemoryError") == 0)
        return is_raised(text, at);
    if (strcmp(opening->pattern, "failed to allocate memory") == 0)
        return fm_text_starts(at, opening->pattern) && (at == text || at[-1] == '\n') &&
               ends_line(at + strlen(opening->pattern));
    return true;
}

/* A device's refusal may come inside one of the host's kinds of error, such as std::bad_alloc. */
static const struct opening *find_opening(const char **start, const char *text)
{
    const struct opening *first = NULL;
    for (const char *at = text; *at && !(first && *at == '\n'); at++) {
        if (!is_letter(*at) || (at > text && is_letter(at[-1])))
            continue;
        const struct opening *opening = opening_at(at);
        if (!opening || !is_meant(opening, text, at))
            continue;
        *start = first ? *start : at;
        if (opening->backend != FM_OOM_CPU)
            return opening;
        first = first ? first : opening;
    }
    return first;
}

static int64_t element_size(const char *type)
{
    static const struct {
        const char *name;
        int size;
    } types[] = {
        {"float ", 4},  {"double ", 8}, {"half ", 2},   {"bfloat16 ", 2},  {"bool ", 1},
        {"int8 ", 1},   {"uint8 ", 1},  {"int16 ", 2},  {"uint16 ", 2},    {"int32 ", 4},
        {"uint32 ", 4}, {"int64 ", 8},  {"uint64 ", 8}, {"complex64 ", 8}, {"complex128 ", 16},
    };
    for (size_t i = 0; i < FM_COUNT(types); i++)
        if (fm_text_starts(type, types[i].name))
            return types[i].size;
    return FM_UNKNOWN;
}

/* "shape[96,256] and type float on" */
static int64_t tensor_size(const char *text)
{
    found part;
    if (!find(&part, text, "with shape [") && !find(&part, text, "of shape ["))
        return FM_UNKNOWN;
    long double elements = 1;
    for (text = part.end; match(&part, text, " # "); text = part.end + (*part.end == ','))
        elements *= (long double)part.number;
    if (!match(&part, text, "] and type "))
        return FM_UNKNOWN;
    return fm_number_bytes(elements, element_size(part.end));
}

static void read_device(fm_oom_message *out, const char *text)
{
    static const char *const patterns[] = {"GPU # has",    "(GPU #;",        "device:GPU:#",
                                           "(GPU_#_bfc",   "on device #",    "device ordinal #",
                                           "device:TPU:#", "error on GPU #", "(NPU #;"};
    found part;
    for (size_t i = 0; i < FM_COUNT(patterns) && !fm_known(out->device); i++)
        if (find(&part, text, patterns[i]) && part.number <= SHRT_MAX)
            out->device = (int)part.number;
    /* XLA's CPU client words it so; its GPU client says "while trying to allocate". */
    out->on_host = out->backend == FM_OOM_CPU || find(&part, text, "device:CPU:") ||
                   find(&part, text, "by allocator gpu_host_bfc") ||
                   (out->backend == FM_OOM_XLA && find(&part, text, "Out of memory allocating"));
    out->on_tpu = find(&part, text, "That was not possible") ||
                  find(&part, text, "memory space hbm") || find(&part, text, "device:TPU:");
}

static void read_figures(fm_oom_message *out, const char *text)
{
    found part;
    for (size_t i = 0; i < FM_COUNT(phrases); i++) {
        int64_t *field = (int64_t *)((char *)out + phrases[i].field);
        if (!fm_known(*field) && find(&part, text, phrases[i].pattern))
            *field = part.size;
    }
    for (const char *at = text;
         out->process_count < FM_OOM_PROCESSES && find(&part, at, "Process # has % memory in use");
         at = part.end) {
        out->processes[out->process_count].pid = (int)FM_MIN(part.number, INT_MAX);
        out->processes[out->process_count++].bytes = part.size;
    }
    if (match(&part, text, "ArrowMemoryError") && find(&part, text, "of size # failed"))
        out->tried = fm_number_bytes((long double)part.number, 1);
    if (out->backend == FM_OOM_TENSORFLOW)
        out->tried = tensor_size(text);
    out->shaped = out->backend == FM_OOM_TENSORFLOW && fm_known(out->tried);
    out->gave_up = !out->fatal && find(&part, text, "(rounded to #)");
    /* Old CuPy's total includes the request. */
    if (out->backend == FM_OOM_CUPY && find(&part, text, "(total %") && fm_known(out->tried))
        out->allocated = FM_MAX(part.size - out->tried, FM_UNKNOWN);
    out->enormous = !fm_known(out->tried) && (find(&part, text, "allocate more than 1EB") ||
                                              find(&part, text, "to allocate %"));

    if (fm_known(out->allocated) && fm_known(out->reserved_unallocated))
        out->reserved = fm_add_known(out->allocated, out->reserved_unallocated);
    else if (fm_known(out->allocated) && out->reserved >= out->allocated)
        out->reserved_unallocated = out->reserved - out->allocated;
}

/* Where another message begins, whose figures must not fill this one's gaps. */
static void cut_at_next(char *text)
{
    const char *next;
    char *line = strchr(text, '\n');
    if (line && find_opening(&next, line))
        text[next - text] = 0;
}

/* Every opening has one of these. Most lines of a long log have none, and are passed over quickly.
 */
static bool may_have_opening(const char *text)
{
    return strstr(text, "emory") || strstr(text, "lloc") || strstr(text, "ALLOC") ||
           strstr(text, "MEMORY") || strstr(text, "buffer size") || strstr(text, "Dst tensor");
}

bool fm_oom_message_parse(fm_oom_message *out, const char *text)
{
    const char *start;
    const struct opening *opening = may_have_opening(text) ? find_opening(&start, text) : NULL;
    if (!opening)
        return false;
    *out = (fm_oom_message){
        .backend = opening->backend,
        .fatal = !opening->warning,
        .offset = (size_t)(start - text),
        .device = FM_UNKNOWN,
        .tried = FM_UNKNOWN,
        .capacity = FM_UNKNOWN,
        .free = FM_UNKNOWN,
        .allocated = FM_UNKNOWN,
        .reserved = FM_UNKNOWN,
        .reserved_unallocated = FM_UNKNOWN,
        .private_pools = FM_UNKNOWN,
        .this_process = FM_UNKNOWN,
        .other = FM_UNKNOWN,
        .limit = FM_UNKNOWN,
    };
    char message[MESSAGE_LIMIT];
    *(char *)mempcpy(message, start, strnlen(start, sizeof message - 1)) = 0;
    cut_at_next(message);
    read_device(out, message);
    read_figures(out, message);
    return true;
}

const char *fm_oom_backend_name(fm_oom_backend backend)
{
    static const char *const names[] = {"cuda", "hip",        "xpu",  "mps", "cpu",
                                        "xla",  "tensorflow", "cupy", "npu", "vllm"};
    return names[backend];
}
