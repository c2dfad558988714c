/* The exception that ended the program: whether it was a refusal, and one that no hook heard. */
#include <stdio.h>

#include "agent/agent.h"
#include "base/clock.h"
#include "base/oom_message.h"
#include "probe/device.h"

#define JUST_NOW (5 * FM_SECOND)

enum {
    MOST_CAUSES = 8,
    MESSAGE_MAX = 4096,
    MOST_FRAMES = 192,
    MOST_ENTRIES = 65536
};

static fm_object *base_exception_of(const fm_object *value)
{
    fm_object *type = value ? value->type : NULL;
    while (type &&
           (fm_type_has(type, FM_PY_HEAP_TYPE) || strcmp(fm_type_name(type), "BaseException") != 0))
        type = fm_object_at(type, FM_PY_TYPE_BASE);
    return type;
}

/* As BaseException itself has them, whatever a subclass does. */
static fm_object *arguments_of(fm_object *error, fm_object *base)
{
    fm_object *member = fm_py.PyObject_GetAttrString(base, "args");
    fm_object *arguments =
        member ? fm_py.PyObject_CallMethod(member, "__get__", "(O)", error) : NULL;
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(member);
    return arguments;
}

/* Of a traceback, frame or code object, which have no subclasses. */
static fm_object *attribute(fm_object *object, const char *name)
{
    fm_object *value = fm_py.PyObject_GetAttrString(object, name);
    fm_py.PyErr_Clear();
    return value;
}

static fm_last_error classify(fm_oom_message *out, const char *text)
{
    /* A message with a traceback in it is another process's. */
    if (strstr(text, "Traceback (most"))
        return FM_ERROR_UNSEEN;
    if (!fm_oom_message_parse(out, text))
        return FM_ERROR_OTHER;
    return out->on_host ? FM_ERROR_HOST_MEMORY : FM_ERROR_DEVICE_MEMORY;
}

/* str() would run the job's code. TensorFlow keeps its message in an attribute. */
static fm_last_error read_message(fm_oom_message *out, fm_object *error)
{
    fm_object *base = base_exception_of(error);
    if (!base)
        return FM_ERROR_UNSEEN;
    fm_object *arguments = arguments_of(error, base);
    fm_object *attributes = fm_py.PyObject_GenericGetDict(error, NULL);
    fm_object *message = fm_object_is(attributes, FM_PY_DICT)
                             ? fm_py.PyDict_GetItemString(attributes, "_message")
                             : NULL;
    if (!message && fm_object_is(arguments, FM_PY_TUPLE) && fm_object_size(arguments))
        message = fm_object_items(arguments)[0];
    const char *words = fm_object_is(message, FM_PY_STR) ? fm_py.PyUnicode_AsUTF8(message) : NULL;
    char text[MESSAGE_MAX] = "";
    snprintf(text, sizeof text, "%s: %s", fm_type_name(error->type), words ? words : "");
    fm_py.PyErr_Clear();
    fm_py.Py_DecRef(attributes);
    fm_py.Py_DecRef(arguments);
    return classify(out, text);
}

static bool has_text(fm_object *object, const char *name, const char *wanted)
{
    fm_object *value = attribute(object, name);
    const char *text = fm_object_text(value);
    bool same = text && strcmp(text, wanted) == 0;
    fm_py.Py_DecRef(value);
    return same;
}

/* The frame keeps it alive. */
static fm_object *code_of(const fm_object *entry)
{
    fm_object *frame = fm_object_at(entry, FM_PY_TRACEBACK_FRAME);
    fm_object *code = frame ? attribute(frame, "f_code") : NULL;
    fm_py.Py_DecRef(code);
    return code;
}

/* The exception keeps it alive. */
static fm_object *cause_of(fm_object *error)
{
    fm_object *cause = fm_py.PyException_GetCause(error);
    fm_py.Py_DecRef(cause);
    return cause;
}

/* Follows `raise ... from`, and moves `*entry` to the traceback of the cause that was a refusal. */
static fm_last_error read_causes(fm_oom_message *out, fm_object **entry, fm_object *error)
{
    fm_last_error kind = read_message(out, error);
    for (int depth = 0; kind == FM_ERROR_OTHER && depth < MOST_CAUSES; depth++) {
        error = cause_of(error);
        fm_object *traceback =
            base_exception_of(error) ? fm_py.PyException_GetTraceback(error) : NULL;
        fm_py.Py_DecRef(traceback); /* the exception keeps it alive */
        if (!traceback || strcmp(fm_type_name(traceback->type), "traceback") != 0)
            break;
        fm_last_error cause = read_message(out, error);
        if (cause == FM_ERROR_DEVICE_MEMORY || cause == FM_ERROR_HOST_MEMORY) {
            *entry = traceback;
            kind = cause;
        }
    }
    return kind;
}

/* The worker's traceback that the error or one of its causes carries, or NULL. */
static const char *find_relayed(fm_object *error)
{
    for (int depth = 0; base_exception_of(error) && depth < MOST_CAUSES; depth++) {
        const char *text = fm_relayed_text(error);
        if (text)
            return text;
        error = cause_of(error);
    }
    return NULL;
}

/* Moves `*text` to the error that was a refusal, if one was. */
static fm_last_error read_relayed(fm_oom_message *out, const char **text)
{
    fm_last_error kind = FM_ERROR_OTHER;
    for (const char *at = *text; at && kind == FM_ERROR_OTHER; at = fm_relayed_effect(at)) {
        char words[MESSAGE_MAX];
        fm_relayed_error(words, sizeof words, at);
        kind = classify(out, words);
        *text = at;
    }
    return kind;
}

/* Prompts, notebooks and test runners also keep the last exception, and carry on. */
static bool ended_program(const fm_object *entry)
{
    fm_object *code = fm_py.PySys_GetObject("ps1") ? NULL : code_of(entry);
    return code && (has_text(code, "co_name", "<module>") ||
                    has_text(code, "co_name", "_run_module_as_main"));
}

typedef struct frames {
    int count, lines[MOST_FRAMES];
    fm_object *codes[MOST_FRAMES];
} frames;

/* Appends a traceback's entries above the frame `stop`, innermost first, as far as they fit. */
static bool add_frames(frames *out, fm_object *entry, const fm_object *stop)
{
    int end = out->count;
    for (const fm_object *at = entry;
         at && end < MOST_ENTRIES && fm_object_at(at, FM_PY_TRACEBACK_FRAME) != stop;
         at = fm_object_at(at, FM_PY_TRACEBACK_NEXT))
        end++;
    for (int i = end; i-- > out->count; entry = fm_object_at(entry, FM_PY_TRACEBACK_NEXT)) {
        if (i >= MOST_FRAMES)
            continue;
        if (!(out->codes[i] = code_of(entry)))
            return false;
        int64_t line = fm_object_take_number(attribute(entry, "tb_lineno"));
        out->lines[i] = (int)FM_MAX(line, 0);
    }
    out->count = FM_MIN(end, MOST_FRAMES);
    return true;
}

/* A cause's traceback begins where it was caught, which may be deep in a library. */
static uint32_t stack_of(fm_object *raised, fm_object *last)
{
    frames all = {0};
    bool whole = add_frames(&all, raised, NULL) &&
                 add_frames(&all, last, fm_object_at(raised, FM_PY_TRACEBACK_FRAME));
    return whole ? fm_agent_stack(all.codes, all.lines, all.count) : FM_NONE;
}

/* The device that the message names, or the only one that the process can mean. `started` is false
 * where it never used the driver, so that the message must be another process's. */
typedef struct suspect {
    bool started;
    bool relayed; /* a worker's, so this process's devices say nothing of it */
    bool unsure;  /* the driver's bare error may be from making a context on another device */
    int ordinal;  /* or FM_UNKNOWN */
    fm_device_identity identity;
} suspect;

static suspect find_device(const fm_oom_message *message)
{
    int count;
    uint64_t contexts = fm_device_contexts(&count);
    suspect device = {.started = count > 0, .ordinal = FM_UNKNOWN};
    device.unsure = count > 1 && !fm_known(message->device) && !fm_known(message->tried);
    if (fm_known(message->device) && message->device < count)
        device.ordinal = message->device;
    else if (count == 1)
        device.ordinal = 0;
    else if (contexts && !(contexts & (contexts - 1)))
        device.ordinal = __builtin_ctzll(contexts);
    if (fm_known(device.ordinal))
        fm_device_identify(&device.identity, device.ordinal);
    return device;
}

static bool has_gpu_refusals(const fm_tracer *tracer)
{
    const fm_shared_header *header = tracer->writer.header;
    for (uint32_t i = FM_LEDGER_FIRST_GPU; i < header->space_count; i++)
        if (header->spaces[i].refusals)
            return true;
    return false;
}

/* One that has only the refusal, as when there was no room even for a context. */
static uint32_t add_bare_space(fm_tracer *tracer, const suspect *device)
{
    if (!device->relayed && (!device->started || has_gpu_refusals(tracer)))
        return FM_NONE;
    uint32_t space = fm_writer_gpu(&tracer->writer, device->ordinal, device->identity.uuid,
                                   device->identity.pci);
    if (space != FM_NONE)
        tracer->devices[space] = UINT16_MAX; /* taken, but by no device that allocates */
    return space;
}

static uint32_t space_of(fm_tracer *tracer, const fm_oom_message *message, const suspect *device)
{
    const fm_shared_header *header = tracer->writer.header;
    uint32_t space = header->space_count == FM_LEDGER_FIRST_GPU + 1
                         ? FM_LEDGER_FIRST_GPU
                         : fm_agent_gpu_space(tracer, message->device, false);
    /* Had PyTorch's allocator said it in a process of the job, its hook would have heard. */
    bool torch = (message->backend == FM_OOM_CUDA || message->backend == FM_OOM_HIP) &&
                 fm_known(message->allocated);
    if (space == FM_NONE || device->relayed)
        return torch ? FM_NONE : add_bare_space(tracer, device);
    bool pooled = fm_agent_gpu_space(tracer, tracer->devices[space] & 0xff, true) == space;
    return header->spaces[space].refusals || (torch && !pooled) ? FM_NONE : space;
}

/* When the process was last refused, on the steady clock; or FM_UNKNOWN. */
static int64_t refused_at(void)
{
    fm_visit visit;
    int64_t time = FM_UNKNOWN;
    if (!fm_tracer_enter(&visit))
        return time;
    const fm_shared_header *header = visit.tracer->writer.header;
    for (uint32_t i = 0; i < header->space_count; i++)
        if (header->spaces[i].refusals)
            time = FM_MAX(time, header->spaces[i].refused_ns);
    fm_tracer_leave(&visit);
    return time;
}

bool fm_fatal_record(fm_shared_desk *desk)
{
    fm_oom_message message;
    fm_object *entry = fm_last_traceback(), *raised = entry;
    fm_object *value = entry ? fm_py.PySys_GetObject("last_value") : NULL;
    if (!base_exception_of(value))
        return false;
    const char *relayed = find_relayed(value);
    fm_last_error error =
        relayed ? read_relayed(&message, &relayed) : read_causes(&message, &raised, value);
    /* Audit hooks see a frame being read, so an ordinary failure's is left alone. */
    if (error == FM_ERROR_UNSEEN || (error != FM_ERROR_DEVICE_MEMORY && !fm_known(refused_at())) ||
        !ended_program(entry))
        return false;
    /* A worker's refusal is this process's own only if the worker was a thread, and so just now. */
    if (!relayed || error == FM_ERROR_OTHER || fm_clock_steady() - refused_at() < JUST_NOW) {
        FM_SHARED_STORE(desk->error_ns, fm_clock_steady());
        FM_SHARED_STORE(desk->last_error, error);
    }
    if (error != FM_ERROR_DEVICE_MEMORY)
        return false;
    uint32_t stack = relayed ? fm_relayed_stack(relayed) : stack_of(raised, entry);
    suspect device = relayed ? (suspect){.relayed = true, .unsure = true, .ordinal = FM_UNKNOWN}
                             : find_device(&message);
    fm_visit visit;
    if (!fm_tracer_enter(&visit))
        return false;
    fm_writer *writer = &visit.tracer->writer;
    uint32_t space = space_of(visit.tracer, &message, &device);
    if (space != FM_NONE)
        fm_writer_refuse_late(writer, fm_writer_site(writer, space, stack, 0),
                              (fm_late_refusal){message.tried, message.allocated, device.unsure});
    fm_tracer_leave(&visit);
    return space != FM_NONE;
}
