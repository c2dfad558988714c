#include "render/machine.h"

#include "formats/json_writer.h"
#include "os/presence.h"

static void label(fm_screen *screen, const char *name)
{
    fm_screen_put(screen, FM_BOLD, "%s", name);
    fm_screen_pad(screen, FM_MAX(11, screen->column + 1));
}

static void put_use(fm_screen *screen, const char *name, int64_t used, int64_t limit)
{
    label(screen, name);
    fm_screen_put(screen, FM_PLAIN, "%s of %s in use", fm_bytes_label(used).text,
                  fm_bytes_label(limit).text);
}

static void put_line(fm_screen *screen, const char *name, const char *text)
{
    label(screen, name);
    fm_screen_wrap(screen, FM_PLAIN, screen->column, text);
    fm_screen_newline(screen);
}

void fm_render_machine_text(fm_screen *screen, const fm_machine_info *info)
{
    const fm_survey_view *view = info->view;
    put_line(screen, "floodmark", FM_VERSION);
    put_line(screen, "probe", info->probe ? info->probe : info->no_probe);
    put_use(screen, "host", view->host.everyone, view->host.limit);
    fm_screen_put(screen, FM_PLAIN, " (%s); OOM kills %s be counted",
                  view->host.limit_is_cgroup ? "a cgroup's limit" : "the machine's memory",
                  fm_known(view->host.oom_kills) ? "can" : "cannot");
    fm_screen_newline(screen);
    put_use(screen, "shm", view->host.shm_used, view->host.shm_limit);
    fm_screen_newline(screen);
    for (size_t i = 0; i < view->gpu_count; i++) {
        const fm_survey_gpu *gpu = &view->gpus[i];
        put_use(screen, gpu->name, gpu->everyone, gpu->limit);
        fm_screen_put(screen, FM_PLAIN, "%s%s  %s  %s",
                      gpu->unified ? ", shared with the host" : "", gpu->lost ? ", lost" : "",
                      gpu->product, gpu->uuid);
        fm_screen_newline(screen);
    }
    if (!view->gpu_count) {
        label(screen, "gpu");
        fm_screen_put(screen, FM_PLAIN, "none: %s",
                      view->no_gpu_reason ? view->no_gpu_reason : "a driver is not answering");
        fm_screen_newline(screen);
    }
    for (size_t i = 0; i < view->note_count; i++)
        put_line(screen, "note", view->notes[i]);
}

static void begin_space(fm_json *json, const char *name, int64_t used, int64_t limit)
{
    fm_json_object(json, NULL);
    fm_json_text(json, "name", name);
    fm_json_known(json, "limit_bytes", limit);
    fm_json_known(json, "device_used_bytes", used);
}

void fm_render_machine_json(fm_buf *out, const fm_machine_info *info)
{
    const fm_survey_view *view = info->view;
    fm_json json;
    fm_json_open(&json, out, true);
    fm_json_object(&json, NULL);
    fm_json_text(&json, "format", "floodmark.info");
    fm_json_known(&json, "version", 1);
    fm_json_text(&json, "floodmark", FM_VERSION);
    fm_json_text(&json, "host", fm_host_name().text);
    fm_json_text(&json, "probe", info->probe);
    fm_json_text(&json, "no_gpu_reason", view->gpu_count ? NULL : view->no_gpu_reason);
    fm_json_array(&json, "warnings");
    for (size_t i = 0; i < view->note_count; i++)
        fm_json_text(&json, NULL, view->notes[i]);
    fm_json_array_end(&json);

    fm_json_array(&json, "spaces");
    begin_space(&json, "host", view->host.everyone, view->host.limit);
    fm_json_object_end(&json);
    begin_space(&json, "shm", view->host.shm_used, view->host.shm_limit);
    fm_json_object_end(&json);
    for (size_t i = 0; i < view->gpu_count; i++) {
        const fm_survey_gpu *gpu = &view->gpus[i];
        begin_space(&json, gpu->name, gpu->everyone, gpu->limit);
        fm_json_text(&json, "uuid", gpu->uuid[0] ? gpu->uuid : NULL);
        fm_json_text(&json, "product", gpu->product[0] ? gpu->product : NULL);
        fm_json_flag(&json, "unified", gpu->unified);
        fm_json_object_end(&json);
    }
    fm_json_array_end(&json);
    fm_json_object_end(&json);
    fm_json_close(&json);
}
