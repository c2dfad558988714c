"""The HTML report, used in Chromium as a person would use it."""

import os
import pickle
import re
import shutil
import stat

import pytest
from playwright.sync_api import sync_playwright
from snapshots import SEGMENT, random_snapshot, segment
from telemetry_support import as_jsonl, record

from floodmark.telemetry_sink import AppendOnlyTelemetrySink, TelemetrySinkConfig
from support import BUILD, MIB, PACKAGE_ENV, ROOT, Recording, execute, floodmark, record_script
from support import report as json_report

FIXTURES = ROOT / "tests" / "fixtures"
HOSTILE = "<img src=x onerror=alert(1)><!--<script>\"'&amp;"
JOB = f"""
    import base64, sys, time
    import floodmark

    def load(mib):
        return b"w" * (mib << 20)  # weights

    with floodmark.phase({"</script>" + HOSTILE!r}):
        weights = load(int(sys.argv[1]))
        time.sleep(1.2)
        scratch = base64.b64encode(weights)  # scratch
        time.sleep(0.5)
        del scratch
    kept = b"k" * (10 << 20), "</script><b>"  # kept
    time.sleep(1.2)
"""


@pytest.fixture(scope="module")
def tab():
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1280, "height": 1400})
        page.set_default_timeout(60_000)
        yield page
        browser.close()


@pytest.fixture
def view(tab, tmp_path):
    """Opens the page that a command writes. It may log, raise, ask and fetch nothing."""
    noise = []
    listeners = {
        "console": lambda message: noise.append(message.text),
        "pageerror": lambda error: noise.append(error.stack),
        "dialog": lambda dialog: noise.append(dialog.dismiss()),
        "request": lambda request: request.is_navigation_request() or noise.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(*command):
        path = tmp_path / "report.html"
        done = floodmark(*command, "--html", path)
        assert (done.returncode, done.stdout) == (0, ""), done.stderr
        assert path.stat().st_size < 5_000_000
        tab.goto(path.as_uri())
        tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        assert not noise
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not noise


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("job")
    return record_script(directory, JOB, "20", HOSTILE, "\u202e\udcff", env=PACKAGE_ENV)


def rows(page, selector=".lines"):
    """A table's rows, by the text in bold: each row's first exact figure, or None."""
    cells = page.locator(f"{selector} tbody tr").evaluate_all(
        "rows => rows.map(r => [r.querySelector('.place').textContent, r.cells[0].title])"
    )
    return {place: int(re.sub(r"\D", "", title) or 0) or None for place, title in cells}


def text(page, selector):
    return page.locator(selector).first.inner_text()


def at(page, part):
    """The point on the screen at a part of the timeline's width."""
    page.locator(".plot canvas").first.scroll_into_view_if_needed()
    box = page.locator(".plot canvas").first.bounding_box()
    return box["x"] + 64 + part * (box["width"] - 78), box["y"] + 150


def snapshot_file(directory, snapshot):
    path = directory / "snapshot.pickle"
    path.write_bytes(pickle.dumps(snapshot))
    return path


def generate(directory, hours, nodes, ranks):
    done = execute(BUILD / "bench" / "generate_capture", directory / "runs", hours, nodes, ranks)
    assert done.returncode == 0, done.stderr
    return directory / "runs"


def test_the_peak_is_the_default_and_the_end_is_a_key_away(view, run):
    page = view("report", run.runs)
    weights, scratch, kept = (f"job.py:{run.line(tag)}" for tag in ("weights", "scratch", "kept"))
    assert "at the peak" in text(page, ".moment h3")
    assert "approximate" not in text(page, ".moment")
    assert rows(page)[weights] == run.held("weights")
    assert rows(page)[scratch] == run.held("scratch")
    assert 'return b"w" * (mib << 20)' in text(page, ".lines")
    page.keyboard.press("e")
    assert "at the end" in text(page, ".moment h3")
    assert rows(page)[kept] == run.held("kept", "at_end")
    assert f"{weights} 20.0 MiB" in text(page, ".flame")
    assert str(run.report["sessions"][0]["pid"]) in page.locator(".processes").text_content()


def test_a_holder_has_a_row_for_each_line_that_fed_it(view, tmp_path):
    source = """
        import time
        kept = []
        for _ in range(40):
            kept.append(b"l" * (3 << 20))  # large
            kept.append(b"s" * (1 << 20))  # small
            time.sleep(0.05)
    """
    run = record_script(tmp_path, source)
    cells = view("report", run.runs).locator(".holders tbody tr")
    found = cells.evaluate_all("rows => rows.map(r => [r.cells[3].textContent, r.cells[0].title])")
    (first, large), (second, small) = ((at, int(re.sub(r"\D", "", n))) for at, n in found)
    assert (first, second) == (f"job.py:{run.line('large')}", f"job.py:{run.line('small')}")
    assert large == pytest.approx(3 * small, rel=0.2)


def test_search_folding_and_the_flame_graph(view, run):
    page = view("report", run.runs)
    page.keyboard.press("/")
    page.keyboard.type("LOAD(int")  # a caller's source, and no key acts as a command
    assert list(rows(page)) == [f"job.py:{run.line('weights')}"]
    assert text(page, ".matches").startswith("20.0 MiB")
    assert f"job.py:{run.line('scratch')}" in page.locator(".flame .faded").all_inner_texts()[0]
    page.fill("#search", "no such (text")
    assert (rows(page), text(page, ".matches")) == ({}, "No stack matches at this moment.")
    page.fill("#search", "")

    assert "base64.py" not in text(page, ".flame")
    page.uncheck("#fold")
    frame = page.locator(".flame div", has_text="base64.py").last
    width = page.locator(".flame").bounding_box()["width"]
    assert frame.bounding_box()["width"] < 0.9 * width
    frame.click()
    assert frame.bounding_box()["width"] == pytest.approx(width, abs=1)
    page.keyboard.press("Escape")
    assert frame.bounding_box()["width"] < 0.9 * width
    page.keyboard.press("ArrowDown")
    assert f"job.py:{run.line('scratch')}" in text(page, ":focus")


def test_users_text_stays_text(view, run, tmp_path):
    page = view("report", run.runs)
    assert HOSTILE in text(page, "h1").replace("'\\''", "'")
    assert "\u202e" not in page.locator("main").text_content()
    assert f"</script>{HOSTILE}" in text(page, ".phases")
    page.keyboard.press("e")
    assert '"</script><b>"' in text(page, ".lines")
    assert page.locator("main img, main script").count() == 0

    held = segment(0, SEGMENT, [(SEGMENT, 1)])
    held["blocks"][0]["frames"] = [{"name": HOSTILE, "filename": "</script>a.py", "line": 3}]
    page = view("report", snapshot_file(tmp_path, {"segments": [held], "device_traces": [[]]}))
    assert rows(page) == {"</script>a.py:3": SEGMENT}
    assert rows(page, ".functions") == {HOSTILE: SEGMENT}
    page.locator(".box").hover()
    assert HOSTILE in text(page, "#tip")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("clock", [True, False])
def test_zooming_and_picking_show_what_was_held_then(view, tmp_path, clock):
    snapshot, states = random_snapshot(seed=5, events=100)
    (trace,) = snapshot["device_traces"]
    if not clock:  # readings are then counted, and a request to free is none
        counted = [n for n, event in enumerate(trace) if event["action"] != "free_requested"]
        states = [states[0], *(states[n + 1] for n in counted)]
        for event in trace:
            del event["time_us"]
    page = view("report", snapshot_file(tmp_path, snapshot))

    def shown():
        return {int(place.split(":")[1]): held for place, held in rows(page).items()}

    def event_picked():
        figure = re.search(r"sampled at (?:reading )?([\d.]+)", text(page, ".moment h3"))[1]
        return round(1000 * float(figure)) + 1 if clock else int(figure)

    assert shown() == max(states, key=lambda state: state.total())
    page.mouse.move(*at(page, 0.2))
    page.mouse.down()
    page.mouse.move(*at(page, 0.4))
    page.mouse.up()
    ends = [float(figure) for figure in re.findall(r"[\d.]+", text(page, ".range"))]
    whole = 0.099 if clock else len(states) - 1
    assert ends == pytest.approx([0.2 * whole, 0.4 * whole], rel=0.05)
    page.mouse.click(*at(page, 0.55))
    first = event_picked()
    assert 0.25 <= first / len(states) <= 0.33
    assert "approximate" in text(page, ".moment")
    assert shown() == states[first]
    page.keyboard.press("ArrowRight")
    assert event_picked() > first
    assert shown() == states[event_picked()]
    page.keyboard.press("0")
    assert "drag to zoom" in text(page, ".range")


def test_a_finding_leads_to_its_evidence(view):
    path = FIXTURES / "snapshot" / "oom.pickle"
    expected = json_report(path)
    page = view("report", path)
    assert expected["findings"][0]["message"] in text(page, ".finding")
    page.get_by_text("Show evidence").first.click()
    assert "at the OOM" in text(page, ".moment h3")
    assert list(rows(page).values()) == [e["bytes"] for e in expected["spaces"][0]["at_oom"]]


def test_the_call_graph_counts_recursion_once_and_lists_fifty(view, tmp_path):
    def held(size, *names):
        entry = segment(size << 12, size, [(size, 1)])
        entry["blocks"][0]["frames"] = [{"name": n, "filename": "a.py", "line": 1} for n in names]
        return entry

    segments = [held(900 * MIB, "ping", "pong", "ping", "main"), held(100 * MIB, "pong", "main")]
    segments += [held(n * MIB // 8, f"leaf{n}", "main") for n in range(1, 61)]
    page = view("report", snapshot_file(tmp_path, {"segments": segments, "device_traces": [[]]}))
    own = rows(page, ".functions")
    assert list(own.items())[:2] == [("ping", 900 * MIB), ("pong", 100 * MIB)]
    assert len(own) == 50
    page.get_by_text("Cumulative").click()
    assert list(rows(page, ".functions"))[:3] == ["main", "pong", "ping"]
    cumulative = page.locator(".functions tbody td:nth-child(4)").all_inner_texts()
    assert cumulative[:3] == ["1.2 GiB", "1000.0 MiB", "900.0 MiB"]
    page.locator(".functions tr", has_text="ping").click()
    near = page.locator(".box:not(.faded) .name").all_text_contents()
    assert sorted(near) == ["main", "ping", "pong"]


def test_light_lines_are_summed_and_the_total_holds(view, tmp_path):
    segments = [segment(n << 24, 512 * n, [(512 * n, n)]) for n in range(1, 1501)]
    page = view("report", snapshot_file(tmp_path, {"segments": segments, "device_traces": [[]]}))
    assert text(page, ".moment h3").startswith("549.7 MiB")
    assert rows(page)["<smaller lines>"] == sum(512 * n for n in range(1, 501))


def test_inputs_without_a_timeline_or_lines_say_so(view, tmp_path):
    page = view("report", FIXTURES / "pprof" / "cpu.prof")
    assert "one moment, so there is no timeline" in text(page, ".empty")
    assert page.locator(".box").count() > 0

    page = view("report", FIXTURES / "nvidia_smi" / "two-gpus.csv")
    assert "No lines were recorded" in text(page, ".empty")
    first = text(page, ".space h2")
    page.keyboard.press("]")
    assert {first, text(page, ".space h2")} == {"gpu0", "gpu1"}

    single = tmp_path / "one.dat"
    single.write_text("CMDLINE python job.py\nMEM 10.5 1700000000.0\n")
    assert "one sample long" in text(view("report", single), ".empty")

    sink = AppendOnlyTelemetrySink(TelemetrySinkConfig(tmp_path / "sink"))
    sink.start_session()
    sink.close()
    assert "Nothing was recorded" in text(view("report", tmp_path / "sink"), ".empty")


@pytest.mark.parametrize("kept", [0, 30])
def test_a_capture_cut_before_its_first_block_says_that_it_is_empty(view, run, tmp_path, kept):
    first = min(run.runs.glob("*/*.fmk"))
    cut = tmp_path / "runs" / "cut" / first.name
    cut.parent.mkdir(parents=True)
    cut.write_bytes(first.read_bytes()[:kept])
    assert "Nothing was recorded" in text(view("report", tmp_path / "runs"), ".empty")
    assert floodmark("check", tmp_path / "runs", "--no-leak").returncode == 5
    shutil.copytree(first.parent, tmp_path / "runs" / "whole")
    assert json_report(tmp_path / "runs")["spaces"]


def test_a_log_shows_what_filled_the_card(view):
    page = view("report", FIXTURES / "log" / "two-ranks.out")
    assert text(page, ".makeup h3") == "When 2.0 GiB was refused"
    assert re.search(r"9\.0 GiB.*reserved but unallocated", text(page, ".makeup"))


def test_sessions_of_one_host_have_names_of_their_own(view):
    page = view("report", FIXTURES / "mprof" / "two-runs.dat")
    assert page.locator(".spaces b").all_inner_texts() == ["run 1 host", "run 2 host"]


def test_a_frame_keeps_its_colour_its_number_and_the_texts_rounding(view, tmp_path):
    def held(size, *lines):
        entry = segment(size << 12, size, [(size, 1)])
        entry["blocks"][0]["frames"] = [
            {"name": "f", "filename": "a_rather_long_name.py", "line": line} for line in lines
        ]
        return entry

    segments = [held(365 * MIB // 4, 17), held(MIB, 8, 17), held(6 * MIB, 123)]
    path = snapshot_file(tmp_path, {"segments": segments, "device_traces": [[]]})
    page = view("report", path)
    page.keyboard.press("f")
    large, small = page.locator(".flame .colored b").all_inner_texts()
    assert (large, small[-5:]) == ("a_rather_long_name.py:17", "…:123")
    assert "91.2 MiB" in text(page, ".lines")
    assert "91.2 MiB" in floodmark("report", path).stdout


def test_memory_without_a_stack_is_not_passed_off_as_other_lines(view, tmp_path):
    snapshot, _ = random_snapshot(1)
    snapshot["segments"].append(segment(1 << 40, 50 * SEGMENT, [(50 * SEGMENT, 0)]))
    page = view("report", snapshot_file(tmp_path, snapshot))
    page.evaluate(
        "() => { window.drawn = [];"
        " CanvasRenderingContext2D.prototype.fillText = (text) => drawn.push(text) }"
    )
    page.get_by_role("button", name="Theme").click()
    page.wait_for_function("() => drawn.includes('<unknown>')", timeout=20_000)
    assert "other lines" not in page.evaluate("drawn")


def test_an_idle_card_does_not_look_full(view, tmp_path):
    lines = ["timestamp, index, memory.used [MiB], memory.total [MiB]"] + [
        f"2025/01/01 00:00:0{second}.000, {card}, {used} MiB, 8000 MiB"
        for second in range(3)
        for card, used in enumerate([4000, 15])
    ]
    (tmp_path / "log.csv").write_text("\n".join([*lines, ""]))
    sketches = view("report", tmp_path / "log.csv").locator("button .spark path")
    heights = sketches.evaluate_all("paths => paths.map(path => path.getBBox().height)")
    assert heights == pytest.approx([0.5, 0], abs=0.03)


def test_every_kind_of_file_opens_and_takes_every_key(view, tmp_path):
    brief = Recording(tmp_path, "true").runs
    files = (path for path in FIXTURES.glob("*/*") if floodmark("report", path).returncode == 0)
    for path in (brief, *files):
        page = view("report", path)
        for key in "]oepglf":
            page.keyboard.press(key)
        for button in page.get_by_text("Show evidence").filter(visible=True).all():
            button.click()
        assert not re.search(r"undefined|NaN|null|\[object", text(page, "main")), path


def test_a_day_is_small_and_one_reading_of_it_is_still_drawn(view, tmp_path):
    page = view("report", generate(tmp_path, 24, 1, 1))
    assert "24 h" in text(page, "h1")

    lines = [f"MEM {900 if n == 54321 else 100 + n % 7} {1.7e9 + n}\n" for n in range(86400)]
    (tmp_path / "day.dat").write_text("CMDLINE python job.py\n" + "".join(lines))
    page = view("report", tmp_path / "day.dat")
    inked = page.locator(".plot canvas").evaluate(
        """canvas => {
            const {data} = canvas.getContext("2d").getImageData(64, 45, canvas.width - 78, 1);
            const dark = (_, x) => data[4 * x + 3] > 100 && data[4 * x] < 100;
            return Array.from({length: data.length / 4}, dark).indexOf(true) / (data.length / 4);
        }"""
    )
    assert inked == pytest.approx(54321 / 86400, abs=0.003)


def test_a_thousand_ranks_fit_and_each_can_be_opened(view, tmp_path):
    page = view("report", generate(tmp_path, 0.002, 128, 8))
    assert text(page, ".ranks h2") == "1,024 ranks"
    assert page.locator(".ranks").bounding_box()["height"] < 600
    assert "shared pages" not in text(page, ".ranks")
    page.get_by_label("Rank 1000,").click()
    assert text(page, ".space h2") == "node125 gpu0"
    page.locator('.ranks [data-key="Host"]').click()
    assert "Its peak has all shared pages" in text(page, ".ranks")


def test_two_runs_side_by_side(view, run, tmp_path):
    later = record_script(tmp_path, "    # moves every line" + JOB, "60", env=PACKAGE_ENV)
    page = view("diff", run.runs, later.runs)
    row = page.locator(".changes tr", has_text=f"was job.py:{run.line('weights')}")
    assert "+40.0 MiB" in row.inner_text()
    row.click()
    selected = page.locator(".lines .selected td:first-child").all_inner_texts()
    assert selected == ["20.0 MiB", "60.0 MiB"]
    left, right = (canvas.bounding_box() for canvas in page.locator(".plot canvas").all())
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] < right["x"]


def test_the_theme_follows_the_system_and_a_key(view, run):
    page = view("report", run.runs)
    scheme = "getComputedStyle(document.documentElement).colorScheme"
    page.keyboard.press("t")
    assert page.evaluate(scheme) == "dark"
    page.emulate_media(color_scheme="dark")
    page = view("report", run.runs)
    assert page.evaluate(scheme) == "dark"
    page.emulate_media(color_scheme="light")


def test_stormlogs_alerts_are_marked_where_they_began(view, tmp_path):
    def alert(tick, kind):
        return record(tick, event_type=kind, context=f"{kind} at {tick}% {HOSTILE}")

    alerts = [alert(tick, "warning") for tick in (10, 11, 12, 50)] + [alert(12, "critical")]
    (tmp_path / "events").write_text(as_jsonl([record(tick) for tick in range(101)] + alerts))
    page = view("report", tmp_path / "events")
    page.mouse.move(*at(page, 0.1))
    page.get_by_text(f"warning at 10% {HOSTILE} (the first of 3)").wait_for()
    page.mouse.move(*at(page, 0.5))
    page.get_by_text(f"warning at 50% {HOSTILE}").wait_for()


def test_where_the_page_is_written(run, tmp_path):
    shown = floodmark("report", run.runs.name, cwd=run.runs.parent).stdout
    assert f"floodmark report --html report.html {run.runs.name}/" in shown
    assert floodmark("report", run.runs, "--html", "-").stdout.startswith("<!doctype html>")
    assert floodmark("report", run.runs, "--html", os.devnull).returncode == 0
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)
    assert floodmark("report", run.runs, "--html", "-", "--json").returncode == 2

    done = floodmark("report", run.runs, "--html", tmp_path / "missing" / "report.html")
    assert done.returncode == 1
    assert "missing/report.html: No such file" in done.stderr

    recording = tmp_path / "run.json"
    recording.write_text("[]")
    done = floodmark("report", run.runs, "--html", recording)
    assert (done.returncode, recording.read_text()) == (2, "[]")
    assert "is not HTML" in done.stderr
