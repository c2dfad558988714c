/* AMD and Intel cards, as fixture trees. */
#include "survey_support.h"

static void write_card(const char *root, int number, const char *driver, const char *pci)
{
    scratch_write(root, text("sys/class/drm/card%d/device/uevent", number),
                  text("DRIVER=%s\nPCI_CLASS=30000\nPCI_SLOT_NAME=%s\n", driver, pci));
}

static void write_amd(const char *root, int number, int bus, int node, int used_mib)
{
    write_card(root, number, "amdgpu", text("0000:%02x:00.0", bus));
    scratch_write(root, text("sys/class/drm/card%d/device/mem_info_vram_total", number),
                  "17179869184\n");
    scratch_write(root, text("sys/class/drm/card%d/device/mem_info_vram_used", number),
                  text("%d\n", used_mib << 20));
    scratch_write(root, text("sys/class/kfd/kfd/topology/nodes/%d/gpu_id", node),
                  text("%d\n", 1000 + bus));
    scratch_write(root, text("sys/class/kfd/kfd/topology/nodes/%d/properties", node),
                  text("cpu_cores_count 0\nlocation_id %d\ndomain 0\nunique_id "
                       "18446744073709551%03d\n",
                       bus << 8, bus));
}

static void write_kfd(const char *root, int pid, int bus, int mib)
{
    scratch_write(root, text("sys/class/kfd/kfd/proc/%d/vram_%d", pid, 1000 + bus),
                  text("%d\n", mib << 20));
}

/* Where the machine has NVIDIA cards, they come first and these tests do not apply. */
static const fm_survey_view *first_look(fm_survey *survey)
{
    const fm_survey_view *view = tick_afresh(survey);
    if (view->gpu_count && strstr(view->gpus[0].product, "NVIDIA")) {
        fm_survey_free(survey);
        skip();
    }
    return view;
}

static void reads_amd_cards_in_rocm_order(void **state)
{
    write_process(*state, (fake_process){.pid = 10});
    write_descriptor(*state, 10, 5, "/dev/kfd");
    write_process(*state, (fake_process){.pid = 77});
    write_descriptor(*state, 77, 5, "/dev/kfd");
    scratch_write(*state, "sys/class/kfd/kfd/topology/nodes/0/gpu_id", "0\n");
    scratch_write(*state, "sys/class/drm/card0-DP-1/device/uevent", "DRIVER=amdgpu\n");
    scratch_write(*state, "sys/class/drm/card1/device/product_name", "Instinct\n");
    write_amd(*state, 0, 0x03, 10, 700);
    write_amd(*state, 1, 0xc1, 2, 900);
    write_kfd(*state, 10, 0xc1, 300);
    write_kfd(*state, 10, 0x03, 0);
    write_kfd(*state, 77, 0xc1, 500);
    write_kfd(*state, 77, 0x03, 600);
    fm_survey *survey = open_fixture(*state, (fm_survey_options){.root_pid = 10});
    const fm_survey_view *view = first_look(survey);
    assert_int_equal(view->gpu_count, 2);
    assert_string_equal(view->gpus[0].pci, "0000:c1:00.0");
    assert_string_equal(view->gpus[0].uuid, "GPU-fffffffffffffe59");
    assert_string_equal(view->gpus[0].product, "Instinct");
    assert_int_equal(view->gpus[0].limit, 16 * FM_GIB);
    assert_int_equal(view->gpus[0].everyone, 900 * FM_MIB);
    assert_int_equal(view->gpus[0].used, 300 * FM_MIB);
    assert_int_equal(view->gpus[0].basis, FM_SURVEY_EXACT);
    assert_false(view->gpus[1].in_use);

    static const struct {
        const char *variables;
        int first, second;
    } cases[] = {
        {"A=b;", 0, 1},
        {"CUDA_VISIBLE_DEVICES=1;", 1, -1},
        {"HIP_VISIBLE_DEVICES=0;CUDA_VISIBLE_DEVICES=1;", 0, -1},
        {"ROCR_VISIBLE_DEVICES=1,0;HIP_VISIBLE_DEVICES=1,0;", 0, 1},
        {"ROCR_VISIBLE_DEVICES=GPU-fffffffffffffd9b;", 1, -1},
        {"ROCR_VISIBLE_DEVICES=;", -1, -1},
    };
    for (size_t i = 0; i < FM_COUNT(cases); i++) {
        bool guessed;
        write_environment(*state, 10, cases[i].variables);
        assert_int_equal(fm_survey_find_gpu(&guessed, survey, 10, 0, "", ""), cases[i].first);
        assert_int_equal(fm_survey_find_gpu(&guessed, survey, 10, 1, "", ""), cases[i].second);
    }

    assert_int_equal(rename(scratch_path(*state, "sys/class/drm/card1"), scratch_path(*state, "x")),
                     0);
    view = tick_afresh(survey);
    assert_true(view->gpus[0].lost);
    assert_int_equal(view->gpus[0].used, FM_UNKNOWN);
    fm_survey_free(survey);
}

static void write_client(const char *root, int pid, int fd, const char *pci, int id,
                         const char *memory)
{
    write_descriptor(root, pid, fd, "/dev/dri/renderD128");
    scratch_write(
        root, text("proc/%d/fdinfo/%d", pid, fd),
        text("pos:\t0\ndrm-driver:\txe\ndrm-client-id:\t%d\ndrm-pdev:\t%s\n%s", id, pci, memory));
}

static void counts_each_intel_client_once(void **state)
{
    static const char shared[] = "drm-total-vram0:\t900 MiB\ndrm-resident-vram0:\t100 MiB\n"
                                 "drm-shared-vram0:\t50 MiB\ndrm-resident-gtt:\t7 MiB\n";
    scratch_write(*state, "proc/meminfo", "MemTotal: 1048576 kB\nMemAvailable: 1024 kB\n");
    write_amd(*state, 5, 0x03, 1, 0);
    write_card(*state, 0, "xe", "0000:4d:00.0");
    write_card(*state, 1, "i915", "0000:00:02.0");
    write_card(*state, 2, "ast", "0000:02:00.0");
    write_process(*state, (fake_process){.pid = 10});
    write_process(*state, (fake_process){.pid = 11, .parent = 10});
    write_client(*state, 10, 3, "0000:4d:00.0", 8, shared);
    write_client(*state, 10, 4, "0000:4d:00.0", 8, shared);
    write_client(*state, 11, 3, "0000:4d:00.0", 8, shared);
    write_client(*state, 11, 5, "0000:4d:00.0", 9,
                 "drm-total-cycles-rcs:\t99999\ndrm-total-local0:\t2048 KiB\n");
    write_client(*state, 11, 6, "0000:00:02.0", 8, "drm-resident-system0:\t4096\n");
    fm_survey *survey = open_fixture(*state, (fm_survey_options){.root_pid = 10});
    const fm_survey_view *view = first_look(survey);
    assert_int_equal(view->gpu_count, 3);
    assert_false(view->gpus[0].in_use);
    assert_string_equal(view->gpus[1].name, "gpu1");
    assert_true(view->gpus[1].unified);
    assert_int_equal(view->gpus[1].limit, FM_GIB);
    assert_int_equal(view->gpus[1].used, 4096);
    assert_int_equal(view->gpus[2].used, 102 * FM_MIB);
    assert_int_equal(view->gpus[2].everyone, FM_UNKNOWN);
    assert_int_equal(view->gpus[2].share_count, 2);
    assert_int_equal(view->gpus[2].shares[0].pid, 10);
    assert_int_equal(view->gpus[2].shares[0].used, 100 * FM_MIB);
    fm_survey_free(survey);
}

static void says_why_there_is_no_gpu(void **state)
{
    write_process(*state, (fake_process){.pid = 10});
    fm_survey *survey = open_fixture(*state, (fm_survey_options){.root_pid = 10});
    const fm_survey_view *view = first_look(survey);
    bool guessed;
    assert_true(view->gpus_settled);
    assert_int_equal(view->gpu_count, 0);
    assert_non_null(strstr(view->no_gpu_reason, "driver"));
    assert_int_equal(fm_survey_find_gpu(&guessed, survey, 10, 0, "", ""), -1);
    fm_survey_free(survey);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(reads_amd_cards_in_rocm_order),
        scratch_test(counts_each_intel_client_once),
        scratch_test(says_why_there_is_no_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
