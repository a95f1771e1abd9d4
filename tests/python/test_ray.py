"""Campaigns on a real Ray cluster of two nodes. tests/checkers/commands/cluster_test.cpp has the merging's details."""

import fcntl
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from tiny_gpt2 import write_gpt2

import tpcheck

DOUBLE = "dim N in 1..3000\ninput x : f32[N] in [1, 2]\noutput y : f32 = 2 * x\nprove finite(y)\n"


@pytest.fixture(scope="module")
def cluster():
    """It uses the loopback interface alone."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        # Ray would otherwise find its own address by a route to a public name server.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("TMPDIR", folder)  # For what killed workers leave.
        import ray
        from ray.cluster_utils import Cluster

        import tpcheck.ray  # noqa: F401

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER
        # Even with the dashboard and the statistics off, that server asks the clouds' metadata addresses where it is.
        patch.setattr(ray._private.node.Node, "start_api_server", lambda *_, **__: None)
        nodes = Cluster(enable_token_auth=False)
        try:
            # A node that refuses connections is soon known to be dead. A slow one has seconds for each answer.
            health = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}
            for config in (health, None):
                # With no TPU, its metadata is not asked for.
                nodes.add_node(
                    num_cpus=2, resources={"TPU": 0}, _system_config=config, no_monitor=True, include_log_monitor=False
                )
            ray.init(address=nodes.address, log_to_driver=False)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture
def program():
    Path("double.tp").write_text(DOUBLE)
    return "double.tp"


@pytest.fixture(scope="module")
def checked_sizes():
    """A kernel that errs at the other sizes passes `check`, and fails in a search."""
    sizes = set()
    assert tpcheck.check(DOUBLE, lambda x: sizes.add(len(x)) or 2 * x, arrays="numpy")
    return sizes


@pytest.fixture
def checkpoint():
    write_gpt2(Path("model"))
    return "model"


def fuzz(*arguments, **options):
    return tpcheck.ray.fuzz(*arguments, arrays="numpy", **options)


def without_crashes(report):
    data = json.loads(report.to_json())
    for program in data["programs"]:
        program["notes"] = [note for note in program["notes"] if "lost a worker" not in note]
    return data


def contents_of(report):
    """All but the clock's readings and the lost workers, with the saved cases, which it removes."""
    data = without_crashes(report)
    for fuzzing in (one for program in data["programs"] for one in program["fuzzing"]):
        del fuzzing["seconds"]
    cases = {path: path.read_bytes() for path in Path("tpcheck-out").glob("*")}
    assert set(cases) == {Path(finding.case) for finding in report.findings if finding.case}
    shutil.rmtree("tpcheck-out", ignore_errors=True)
    return data, cases


def is_first(marker):
    """In all processes."""
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def after_each_task(monkeypatch, deed):
    """The worker does this when it has the task's result, and has not yet sent it."""

    def perform(job, bundle, order, threads):
        result = job.perform(bundle, order, threads)
        deed(order, threads)
        return result

    monkeypatch.setattr(tpcheck.ray.worker.Job, "perform", perform)


@pytest.fixture(autouse=True)
def helpers_by_value(request):
    if "cluster" not in request.fixturenames:
        yield
        return
    from ray import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def test_ray_is_optional():
    script = "import sys, tpcheck; assert 'ray' not in sys.modules; sys.modules['ray'] = None; import tpcheck.ray"
    path = str(Path(tpcheck.__file__).parents[1])
    ended = subprocess.run([sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": path}, capture_output=True)
    assert ended.stderr.endswith(b"pip install 'tpcheck[ray]'\n")


def test_a_report_can_be_pickled(checkpoint):
    report = tpcheck.audit(checkpoint)
    assert report.audit.model
    copy = pickle.loads(pickle.dumps(report))
    assert (copy.to_json(), copy.to_html(), str(copy)) == (report.to_json(), report.to_html(), str(report))


def test_one_shard_is_the_plain_campaign(cluster, corpus):
    paths = [corpus / "bugs" / kind / "01_f16_accumulator.tp" for kind in ("faulty", "repaired")]
    merged = contents_of(tpcheck.ray.fuzz(paths, cases=10, tasks=1, dims={"S": 100}, json="report.json"))
    assert [one["verdict"] for one in json.loads(Path("report.json").read_text())["programs"]] == ["fail", "pass"]
    assert merged == contents_of(tpcheck.fuzz(paths, cases=10, dims={"S": 100}))


def test_a_kernels_own_module_travels(cluster, monkeypatch, tmp_path):
    Path("lib").mkdir()
    Path("lib/own_kernels.py").write_text("FACTOR = 2\ndef double(x):\n    return FACTOR * x\n")
    monkeypatch.syspath_prepend(tmp_path / "lib")
    report = fuzz(DOUBLE, __import__("own_kernels").double, cases=41)
    assert (report.verdict, report.fuzzing[0].cases, report.claims[0].status) == ("pass", 41, "proved")


def test_a_killed_worker_changes_no_finding(cluster, program, checked_sizes, tmp_path):
    def kernel_that(meets_fault):
        def kernel(x):
            if len(x) not in checked_sizes:
                meets_fault()
            return (2 if len(x) in checked_sizes else 3) * x

        return kernel

    undisturbed = fuzz(program, kernel_that(lambda: None), cases=800)
    assert [finding.kind for finding in undisturbed.findings] == ["outside-plan"]
    expected = contents_of(undisturbed)
    faults = []

    def die_while_shrinking():
        faults.append(1)
        if len(faults) == 3 and is_first(tmp_path / "killed"):
            die()

    disturbed = fuzz(program, kernel_that(die_while_shrinking), cases=800)
    assert contents_of(disturbed) == expected
    assert sum("lost a worker: attempt 1 ended in WorkerCrashedError" in note for note in disturbed.notes) == 1


def test_a_killed_worker_changes_no_audit(cluster, checkpoint, monkeypatch, tmp_path, caplog):
    def die_once_in_each_step(order, threads):
        if is_first(tmp_path / f"killed with {threads} threads"):
            die()

    import ray

    monkeypatch.setattr(ray, "available_resources", ray.cluster_resources)  # Those of earlier tests may lag.
    after_each_task(monkeypatch, die_once_in_each_step)
    options = {"weights": "q4_0", "budget": 1e-9, "ranges": "ranges.tp"}
    merged = tpcheck.ray.audit(checkpoint, **options)
    assert sorted(path.name for path in tmp_path.glob("killed*")) == [f"killed with {n} threads" for n in (1, 2)]
    assert "the model's run: attempt 1 was lost" in caplog.text
    ranges = Path("ranges.tp").read_text()
    assert merged.verdict == "fail"
    assert merged.audit.model
    assert sum("lost a worker" in note for note in merged.notes) == 2
    assert without_crashes(merged) == json.loads(tpcheck.audit(checkpoint, **options).to_json())
    assert ranges == Path("ranges.tp").read_text()


def test_a_kernel_that_always_kills_its_worker_is_undecided(cluster, program):
    report = fuzz(program, lambda x: die(), cases=1, retries=1)
    assert report.verdict == "undecided"
    assert "the work of `check` was lost: attempt 2, the last, ended in WorkerCrashedError" in str(report)


def test_a_kernels_exception_reaches_the_driver(cluster, program):
    with pytest.raises(ZeroDivisionError):
        fuzz(program, lambda x: 1 // 0)


def test_a_timed_search_ends_at_the_first_failure(cluster, program, checked_sizes, tmp_path):
    is_wrong = []

    def kernel(x):
        if len(x) not in checked_sizes and not is_wrong:
            is_wrong.append(is_first(tmp_path / "wrong"))
        return (3 if len(x) not in checked_sizes and is_wrong[0] else 2) * x

    report = fuzz(program, kernel, time="1h", tasks=2)
    assert [finding.kind for finding in report.findings] == ["outside-plan"]


def test_ctrl_c_cancels_the_tasks_and_keeps_what_was_found(cluster, program, checked_sizes, tmp_path):
    Path("triple.tp").write_text(DOUBLE.replace("2 * x", "3 * x").replace("dim N in 1..3000", "dim N = 1"))
    driver = os.getpid()

    def kernel(x):
        if len(x) not in checked_sizes:
            with open(tmp_path / "lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                os.kill(driver, signal.SIGINT)
                threading.Event().wait()
        return 2 * x

    with pytest.raises(KeyboardInterrupt) as raised:
        fuzz([program, "triple.tp"], kernel, time="1h", tasks=1)
    with open(tmp_path / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The task has ended.
    interrupted, failed = raised.value.report.programs
    assert (interrupted.verdict, failed.verdict) == ("undecided", "fail")
    assert Path(failed.findings[0].case).exists()


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"num_gpus": 1}, ValueError, "no node has .*GPU"),
        ({"tasks": 0}, ValueError, "`tasks`"),
        ({"taks": 2}, TypeError, "no option `taks`.* tasks"),
        ({"files": ["absent.h"]}, tpcheck.InputError, "absent.h"),
        ({"files": "absent.h"}, tpcheck.InputError, "absent.h"),
        ({"time": "soon"}, tpcheck.InputError, "--time"),
    ],
)
def test_bad_usage_is_named(cluster, program, options, error, text):
    with pytest.raises(error, match=text):
        tpcheck.ray.fuzz(program, **options)


# It is the last, as it leaves one node.
def test_a_lost_node_changes_no_finding(cluster, program, checked_sizes, tmp_path):
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    [second] = cluster.worker_nodes
    doomed, pipe = second.node_id, tmp_path / "pipe"
    os.mkfifo(pipe)

    def kernel(x, is_disturbed):
        if len(x) not in checked_sizes and is_disturbed and ray.get_runtime_context().get_node_id() == doomed:
            if is_first(tmp_path / "reached"):
                pipe.write_text("at the fault")
            threading.Event().wait()
        return (2 if len(x) in checked_sizes else 3) * x

    def remove_node():
        pipe.read_text()
        cluster.remove_node(second, allow_graceful=False)

    expected = contents_of(fuzz(program, lambda x: kernel(x, False), cases=800))
    there_if_alive = {"scheduling_strategy": NodeAffinitySchedulingStrategy(doomed, soft=True)}
    remover = threading.Thread(target=remove_node, daemon=True)
    remover.start()
    assert contents_of(fuzz(program, lambda x: kernel(x, True), cases=800, ray_options=there_if_alive)) == expected
    assert (tmp_path / "reached").exists()
    remover.join()
