"""The visualizers, `report --plot`, and a tracker in a notebook."""

import csv
import json
import math
import mmap
import os
import shutil
import sys
import warnings
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pytest
from IPython.core.formatters import DisplayFormatter
from telemetry_support import record

from floodmark import CPUMemoryProfiler, CPUMemoryTracker, MemorySnapshot, MemoryVisualizer
from floodmark import ProfileResult as Result
from floodmark.jax.visualizer import MemoryVisualizer as JAXVisualizer
from floodmark.tensorflow import TensorFlowVisualizer
from support import FLOODMARK, GIB, MIB, PACKAGE_ENV, ROOT, execute, floodmark, record_script

matplotlib.use("agg")
NAME = r"=$\bad{x}$ <b>&"
PNG = b"\x89PNG"
FIXTURES = ROOT / "tests" / "fixtures"
WITH_PYTHON = {**PACKAGE_ENV, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def snapshot(time, allocated, reserved=None):
    return MemorySnapshot(1e9 + time, allocated, reserved, allocated, reserved, None, None, 0)


def call(name, start, before, peak, after):
    ends = snapshot(start, before * MIB), snapshot(start + 2, after * MIB)
    grown = max(after - before, 0) * MIB
    return Result(name, 2, *ends, snapshot(start + 2, peak * MIB), grown, 0, 0, 0)


CALLS = [call(NAME, 0, 10, 90, 30), call(NAME, 3, 30, 70, 70), call("_step", 6, 70, 200, 75)]


def heights(figure, label):
    (line,) = (line for line in figure.axes[0].lines if line.get_label() == label)
    return list(line.get_ydata())


def texts(figure):
    return [text.get_text() for text in figure.findobj(matplotlib.text.Text)]


def test_a_long_timeline_keeps_its_peak_its_trough_and_its_gap():
    sizes = [2 * GIB + i % 7 for i in range(100_000)]
    sizes[12_345], sizes[54_321] = 9 * GIB, GIB
    sizes[70_000:80_000] = [None] * 10_000
    snapshots = [snapshot(i / 100, size, 10 * GIB) for i, size in enumerate(sizes)]
    allocated, reserved = MemoryVisualizer().plot_memory_timeline(snapshots=snapshots).data
    known = [y for y in allocated.y if y is not None]
    assert (min(known), max(known), set(reserved.y)) == (1, 9, {10})
    assert len(allocated.y) < 10_000 and allocated.fill is None
    points = zip(allocated.x, allocated.y, strict=True)
    assert not any(y for minute, y in points if 702 < minute * 60 < 798)


def test_timeline_of_calls_leaves_global_settings_alone(tmp_path):
    before = matplotlib.rcParams.copy()
    path = tmp_path / "new" / "t.png"
    figure = MemoryVisualizer().plot_memory_timeline(CALLS, save_path=path, interactive=False)
    assert heights(figure, "peak within a call")[::2] == [90, 70, 200]
    assert "peak 200.0 MiB" in texts(figure) and "reserved" not in texts(figure)
    assert path.read_bytes().startswith(PNG)
    assert matplotlib.rcParams == before and figure.canvas.manager is None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # there is no screen
        MemoryVisualizer().show(figure)
    assert matplotlib.pyplot.gcf() is figure
    matplotlib.pyplot.close(figure)


@pytest.mark.parametrize(
    ("metric", "values"),
    [("memory_allocated", (30, 5)), ("execution_time", (2, 2)), ("peak_memory", (200, 90))],
)
def test_comparison(metric, values):
    assert MemoryVisualizer().plot_function_comparison(CALLS, metric).data[0].x == values


def test_names_stay_text(tmp_path):
    visualizer = MemoryVisualizer()
    figure = visualizer.plot_memory_heatmap(CALLS, tmp_path / "h.png")
    assert {NAME, "_step", "200.0 MiB", "30.0 MiB"} <= set(texts(figure))
    for name in ("d.html", "d.png"):
        page = visualizer.create_dashboard(CALLS, save_path=tmp_path / name)
    assert page.layout.yaxis2.ticktext[0] == r"=&#36;\bad{x}&#36; &lt;b&gt;&amp;"
    assert "<script src=" not in (tmp_path / "d.html").read_text()[:2000]
    assert (tmp_path / "d.png").read_bytes().startswith(PNG)


def test_too_little_data():
    visualizer = MemoryVisualizer(CPUMemoryProfiler())
    plots = "plot_memory_timeline plot_function_comparison plot_memory_heatmap create_dashboard"
    for method in (*plots.split(), "export_data"):
        with pytest.raises(ValueError, match=r"^No "):
            getattr(visualizer, method)()
    with pytest.raises(ValueError, match=r"^No "):
        visualizer.plot_cross_rank_timeline([])
    with pytest.raises(ValueError, match="metric"):
        visualizer.plot_function_comparison(CALLS, "speed")
    with pytest.raises(ValueError, match="format"):
        visualizer.export_data(CALLS, format="xml")
    figure = visualizer.plot_memory_timeline(snapshots=[snapshot(0, MIB)])
    assert [note.text for note in figure.layout.annotations] == ["Only one reading"]
    assert "markers" in figure.data[0].mode


def test_a_real_profiler_is_the_default():
    profiler = CPUMemoryProfiler()
    with profiler.profile_context("fill"):
        # Mapped, because malloc may reuse what an earlier test freed, which is resident already.
        data = mmap.mmap(-1, 40 * MIB, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    (bar,) = MemoryVisualizer(profiler).plot_function_comparison().data
    assert bar.x[0] == pytest.approx(len(data) / MIB, abs=4)


def test_export(tmp_path):
    export, base = MemoryVisualizer().export_data, tmp_path / "run"
    with open(export(CALLS, [snapshot(0, 5)], save_path=base), newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["function_name"], first["peak_memory"]) == (f"'{NAME}", str(90 * MIB))
    (path,) = tmp_path.glob("run_snapshots_????????_??????.csv")
    assert path.read_text().splitlines()[1] == "1000000000.0,,5,,,,0"
    document = json.loads(Path(export(CALLS, format="json", save_path=base)).read_text())
    assert document["results"] == [result.to_dict() for result in CALLS]
    assert (document["metadata"]["num_results"], document["snapshots"]) == (3, [])


def test_ranks(tmp_path):
    events = [
        dict(
            event_type="sample", timestamp_ns=(rank + i) * 10**9, rank=rank, device_used_bytes=size
        )
        for rank in range(64)
        for i, size in enumerate([GIB, None, (9 if rank == 41 else 2) * GIB, GIB])
    ]
    figure = MemoryVisualizer().plot_cross_rank_timeline(events, tmp_path / "r.png")
    assert "rank 41: peak 9.0 GiB" in texts(figure)
    assert any(map(math.isnan, heights(figure, "rank 41")))
    assert len(figure.axes[0].get_legend().get_texts()) == 4
    assert figure.axes[0].get_xlim() == (0, 3)


def test_the_rank_that_rose_first_is_named_though_others_rose_higher():
    def sample(rank, tick):
        rises_at, top = (20, 2 * GIB) if rank == 7 else (30, 3 * GIB)
        size = top if tick >= rises_at else GIB
        return record(tick, size, rank=rank, world_size=12, session_id=f"s{rank}", job_id="j")

    events = [sample(rank, tick) for rank in range(12) for tick in range(40)]
    legend = MemoryVisualizer().plot_cross_rank_timeline(events).axes[0].get_legend()
    labels = [text.get_text() for text in legend.get_texts()]
    assert [label for label in labels if "cause" in label] == [
        "rank 7: first cause, high confidence"
    ]


@pytest.mark.parametrize(("kind", "unit"), [(TensorFlowVisualizer, 1), (JAXVisualizer, MIB)])
def test_framework_visualizers(kind, unit, tmp_path):
    peak = {"peak_memory": 300} if unit == 1 else {"peak_memory_bytes": 300 * MIB}
    results = {
        "timestamps": [5, 6, 7],
        "memory_usage": [100 * unit, 300 * unit, 200 * unit],
        "function_profiles": {NAME: {"total_duration": 1.5, **peak}},
    }
    timeline, peaks, times = kind().create_interactive_dashboard(results).data
    assert (set(timeline.y), peaks.x, times.x) == ({100, 200, 300}, (300,), (1.5,))
    kind().export_data(results, tmp_path / "d.csv")
    assert (tmp_path / "d.csv").read_text().splitlines()[2] == "6,,300.0,,"
    if unit == 1:
        kind().save_plots(results, tmp_path)
        assert len(list(tmp_path.glob("*.png"))) == 3
    with pytest.raises(ValueError, match=r"^No "):
        kind().plot_memory_timeline({})


def test_a_tracker_in_a_notebook_and_a_missing_library(monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("matplotlib", "plotly"))]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setitem(sys.modules, "plotly.subplots", None)

    def shown(tracker):
        picture = ElementTree.fromstring(DisplayFormatter().format(tracker)[0]["text/html"])
        return list(picture.itertext())

    tracker = CPUMemoryTracker(sampling_interval=0.005)
    assert "Not started: call start_tracking()" in shown(tracker)
    with tracker, tracker.phase(NAME):
        _ = b"x" * (40 * MIB)
    words = shown(tracker)
    assert NAME in words and "resident set" in words
    assert words[0].startswith("CPUMemoryTracker on cpu: peak ")
    for interactive in (True, False):
        with pytest.raises(ImportError, match=r"floodmark\[viz\]"):
            MemoryVisualizer().plot_memory_timeline(CALLS, interactive=interactive)


def test_report_plot(tmp_path):
    source = """
        import time, floodmark
        with floodmark.phase("$load$"):
            data = b"x" * (100 << 20)  # holds
            time.sleep(1.2)
    """
    recording = record_script(tmp_path, source, env=PACKAGE_ENV)
    (tmp_path / "json.py").write_text("raise SystemExit(9)")
    done = floodmark("report", recording.runs, "--plot", "m.svg", env=WITH_PYTHON, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    picture = (tmp_path / "m.svg").read_text()
    for words in (f"job.py:{recording.line('holds')}  100.0 MiB", "$load$", "(exit 0)", "used"):
        assert words in picture


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("snapshot/oom.pickle", "out of memory"),
        ("pprof/cpu.prof", "shows one moment"),
        ("log/killed.out", "No readings"),
    ],
)
def test_report_plot_of_other_files(name, words, tmp_path):
    with open(FIXTURES / name) as file:
        done = floodmark("report", "-", "--plot", tmp_path / "m.svg", stdin=file, env=WITH_PYTHON)
    assert done.returncode == 0, done.stderr
    assert words in (tmp_path / "m.svg").read_text()


@pytest.mark.parametrize("missing", ["python", "matplotlib"])
def test_report_plot_without(missing, tmp_path):
    (tmp_path / "matplotlib.py").write_text("raise ModuleNotFoundError(name='matplotlib')")
    env = {"PATH": str(tmp_path), "PYTHONPATH": f"{tmp_path}:{ROOT / 'python'}"}
    command = shutil.copy(FLOODMARK, tmp_path)
    if missing == "matplotlib":
        (tmp_path / "python3").symlink_to(sys.executable)
    for name, status in (("m.png", 0), ("m.pdf", 2)):
        plot = FIXTURES / "nvidia_smi" / "bare.csv", "--plot", tmp_path / name
        done = execute(command, "report", *plot, env=env)
        (line,) = done.stderr.splitlines()
        assert done.returncode == status and "floodmark[plot]" in line
    assert (tmp_path / "m.png").read_bytes().startswith(PNG)


def test_report_plot_refuses_to_replace_a_recording():
    done = floodmark("report", "--plot", "run.json")
    assert done.returncode == 2 and ".png" in done.stderr
