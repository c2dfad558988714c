"""What the analyzers find in profilers' and trackers' results."""

import json
import random
import sysconfig

import pytest
from telemetry_support import in_stormlog, record

from floodmark import MemoryAnalyzer, MemorySnapshot, ProfileResult
from floodmark.jax import MemoryAnalyzer as JAXAnalyzer
from floodmark.jax import profiler as jax_profiler
from floodmark.jax.tracker import TrackingResult as JAXResult
from floodmark.tensorflow import TensorFlowAnalyzer
from floodmark.tensorflow import profiler as tf_profiler
from floodmark.tensorflow.tracker import TrackingResult as TensorFlowResult
from support import MIB


def calls(*rows, pool=0):
    """Each row is a name, seconds, the MiB that it keeps, and the MiB of its temporaries."""
    results, held, clock = [], 1000 * MIB, 1e9

    def snapshot(size):
        reserved = max(size, pool * MIB)
        return MemorySnapshot(clock, size, reserved, size, reserved, size, reserved - size, 0)

    for name, seconds, kept, temporary in rows:
        before, change = snapshot(held), round(kept * MIB)
        clock, held = clock + seconds, held + change
        peak = snapshot(max(held, before.allocated_memory) + temporary * MIB)
        parts = max(change, 0), max(-change, 0), 0, 0
        results.append(ProfileResult(name, seconds, before, snapshot(held), peak, *parts))
    return results


def found(results):
    report = MemoryAnalyzer().generate_optimization_report(results)
    json.dumps(report, allow_nan=False)
    return [each["pattern_type"] for each in report["all_patterns"]] + [
        each["title"] for each in report["all_insights"]
    ]


def test_healthy_calls_get_no_finding():
    assert found([]) == found(None) == []
    assert found(calls(*[("step", 0.1, 0, 3000)] * 30, pool=4200)) == []
    assert found(calls(*[(f"f{i % 5}", 0.1 + i / 1e4, 0, 0) for i in range(50)])) == []
    assert found(calls(*[("f", 1e-5 * (1 + i % 9) ** 2, i % 7 / 1e3, 0) for i in range(50)])) == []


def test_temporaries_far_larger_than_the_result():
    results = calls(*[("attend", 0.1, 10, 990), ("drop", 0.1, -10, 0)] * 3)
    (pattern,) = MemoryAnalyzer().analyze_memory_patterns(results)
    assert (pattern.pattern_type, pattern.affected_functions) == (
        "inefficient_allocation",
        ["attend"],
    )
    assert pattern.metrics["average_efficiency"] == pytest.approx(0.01)


def test_thresholds_and_the_profilers_results():
    class Profiler:
        results = calls(*[("keep", 0.1, 200, 0)] * 3)

    analyzer = MemoryAnalyzer(Profiler())
    assert analyzer.analyze_memory_patterns()[0].metrics["total_memory_growth"] == 600 * MIB
    assert analyzer.analyze_memory_patterns([]) == []
    analyzer.thresholds["min_calls_for_analysis"] = 4
    assert analyzer.analyze_memory_patterns() == []
    analyzer.thresholds["slow_function_percentile"] = 90
    with pytest.raises(ValueError, match="percentile"):
        analyzer.generate_performance_insights()


def approximately(value):
    """Without the words."""
    if isinstance(value, dict):
        words = "description", "suggestions", "recommendations"
        return {key: approximately(item) for key, item in value.items() if key not in words}
    if isinstance(value, list | tuple):
        return [approximately(item) for item in value]
    return pytest.approx(value, rel=1e-6) if isinstance(value, float) else value


def test_stormlog_agrees_where_every_finding_is_real(tmp_path):
    rows = [[("keep", 0.2 + i / 100, 100 + i, 0), (f"small{i % 2}", 0.02, 5, 0)] for i in range(24)]
    rows = [row for pair in rows for row in pair]
    rows[5:5] = [("load", 0.3, 900, 0), ("load", 1.5, 1200, 0), ("load", 0.2, 800, 0)]
    results = calls(*rows, pool=20000)
    (tmp_path / "in.json").write_text(json.dumps([result.to_dict() for result in results]))
    script = """if True:
        import json, sys
        sys.path.append(sys.argv[2])
        from stormlog import MemoryAnalyzer, MemorySnapshot, ProfileResult
        results = []
        for row in json.load(open(sys.argv[1])):
            del row["memory_diff"], row["peak_memory_usage"]
            row |= {key: MemorySnapshot(**row[key]) for key in row if isinstance(row[key], dict)}
            results.append(ProfileResult(**row))
        analyzer = MemoryAnalyzer()
        print(json.dumps([analyzer.thresholds, analyzer.generate_optimization_report(results)]))
    """
    thresholds, theirs = in_stormlog(script, tmp_path / "in.json", sysconfig.get_path("purelib"))
    ours = MemoryAnalyzer().generate_optimization_report(results)
    assert len(set(found(results))) == 9
    assert thresholds == MemoryAnalyzer().thresholds
    # Its calls are in the top tenth by rate, but no larger than most.
    theirs["all_insights"][2]["data"]["memory_intensive_functions"].remove("keep")
    for report in ours, theirs:
        for pattern in report["all_patterns"] + report["critical_issues"]:
            pattern["affected_functions"].sort()
    for key in theirs.keys() - {"recommendations"}:
        assert approximately(ours[key]) == approximately(theirs[key]), key
    assert [(each["priority"], each["category"]) for each in ours["recommendations"]] == [
        (each["priority"], each["category"]) for each in theirs["recommendations"]
    ]


def noise(count):
    chance = random.Random(3)
    return [1000 + chance.gauss(0, 20) for _ in range(count)]


GROWTH = ["monotonic_increase", "insufficient_cleanup"]
# MiB; TensorFlow's leaks and patterns; the severity of JAX's leak.
SERIES = {
    "too short": ([100 * i for i in range(9)], [], [], None),
    "flat": ([500] * 50, [], [], None),
    "noise": (noise(5000), [], [], None),
    "start-up": ([0, 0, 300] + [900] * 40, [], [], None),
    "sawtooth": ([100 + 300 * (i % 5) for i in range(60)], [], ["periodic_pattern"], None),
    "bytes": ([1 + i / 1e4 for i in range(50)], [], [], None),
    "spike": ([100] * 20 + [5000] + [100] * 20, ["memory_spikes"], [], None),
    "kept": ([100] * 20 + [900] * 20, ["insufficient_cleanup"], [], None),
    "small but steady": ([100 + i for i in range(20)], GROWTH[:1], [], "medium"),
    "a small warm-up": ([120 - 20 * 0.7**i for i in range(40)], [], [], None),
    "a small sawtooth": ([100 + 2 * (i % 10) for i in range(60)], [], ["periodic_pattern"], None),
    "ten readings": ([100 + 50 * i for i in range(10)], GROWTH, [], "high"),
    "slow": ([500 + i / 5 for i in range(9000)], GROWTH, [], "medium"),
    "epochs": ([500 + 200 * (i // 30) for i in range(240)], GROWTH, ["step_pattern"], "medium"),
}


@pytest.mark.parametrize("name", SERIES)
def test_series(name):
    sizes, leaks, patterns, severity = SERIES[name]
    times = list(range(len(sizes)))
    result = TensorFlowResult(0, len(sizes), memory_usage=sizes, timestamps=times)
    assert [each["type"] for each in TensorFlowAnalyzer().detect_memory_leaks(result)] == leaks
    assert [each["type"] for each in TensorFlowAnalyzer().detect_patterns(result)] == patterns
    result = JAXResult(0, len(sizes), times, memory_usage=[round(size * MIB) for size in sizes])
    analyzer = JAXAnalyzer()
    severities = [each["severity"] for each in analyzer.detect_memory_leaks(result)]
    assert severities == ([severity] if severity else [])
    assert analyzer.analyze_efficiency(result) == {None: 1, "medium": 0.85, "high": 0.7}[severity]
    assert bool(analyzer.detect_patterns(result)) == ("periodic_pattern" in patterns)
    assert JAXAnalyzer(sensitivity=1).detect_memory_leaks(result) == []


def profiles(reserved):
    """The same run as each profiler gives it: 5000 MB in use, and one heavy function."""
    function = {"calls": 2, "total_duration": 4.0}
    tf = tf_profiler.ProfileResult(0, 9, 5000, 5000, 5000, 0, 0)
    tf.snapshots = [tf_profiler.MemorySnapshot(0, "s", 5000, 1, reserved, None, None)] * 3
    tf.function_profiles = {"f": function | {"total_memory_used": 4000}}
    size = 5000 * MIB
    jax = jax_profiler.ProfileResult(0, 9, size, size, size)
    jax.snapshots = [jax_profiler.MemorySnapshot(0, "s", size, 1, 0, reserved and reserved * MIB)]
    jax.function_profiles = {"f": function | {"total_memory_delta": 4000 * MIB}}
    return (TensorFlowAnalyzer(), tf), (JAXAnalyzer(), jax)


def test_scores_leave_out_what_is_unknown():
    for analyzer, result in profiles(8000):
        assert analyzer.analyze_fragmentation(result)["fragmentation_score"] == 0.375
        categories = analyzer.score_optimization(result)["categories"]
        assert categories == {"memory_efficiency": 7.5, "fragmentation": 6.25, "performance": 3.5}
    drift = [record(i, device_used_bytes=(200 + 100 * i) * MIB) for i in range(20)]
    for analyzer, result in profiles(None):
        assert analyzer.analyze_fragmentation(result)["fragmentation_score"] is None
        assert analyzer.correlate_with_performance(result)["memory_duration_correlation"] is None
        score = analyzer.score_optimization(result)
        assert (score["categories"]["fragmentation"], score["overall_score"]) == (None, 6)
        score = analyzer.score_optimization(result, drift)
        assert score["gap_analysis"][0]["classification"] == "persistent_drift"
        assert score["overall_score"] == 4.5


def test_memory_and_duration_correlate():
    analyzer, result = profiles(None)[0]
    result.function_profiles = {
        f"f{i}": {"calls": 1, "total_duration": i, "total_memory_used": 9 - i} for i in range(3)
    }
    assert analyzer.correlate_with_performance(result)["memory_duration_correlation"] == -1
