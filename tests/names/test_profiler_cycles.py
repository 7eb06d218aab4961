"""Schedules, handlers, and the files that they leave."""

import contextlib
import csv
import json
import os
import sqlite3
import threading

import pytest
import torch
import torch_npu
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch_npu.npu import mstx
from torch_npu.profiler import (
    AiCMetrics,
    ExportType,
    ProfilerAction,
    ProfilerActivity,
    ProfilerLevel,
    _ExperimentalConfig,
    profile,
    schedule,
    tensorboard_trace_handler,
)
from torch_npu.profiler.profiler import analyse

pytestmark = pytest.mark.filterwarnings("error:torch_npu.profiler", "ignore:Profiler won't be")

OUTPUT = "ASCEND_PROFILER_OUTPUT"


def run(steps=1, **settings):
    x = torch.ones(2, 3, device="npu")
    with profile(**settings) as prof:
        for _ in range(steps):
            with torch.profiler.record_function("=work"):
                x.exp()
            prof.step()
    return prof


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_schedule_takes_its_arguments_in_the_vendors_order():
    plan = schedule(1, 2, 1, 2, 1)  # wait, active, warmup, repeat, skip_first
    assert [plan(step).value for step in range(11)] == [0, 0, 1, 2, 3, 0, 1, 2, 3, 0, 0]
    plan = schedule(wait=2, active=1, skip_first_wait=1)
    assert [plan(step).value for step in range(4)] == [3, 0, 0, 3]


@pytest.mark.parametrize(
    ("plan", "cycles"),
    [
        ({"wait": 1, "warmup": 1, "active": 2, "repeat": 2}, [[2, 3], [6, 7]]),
        ({"wait": 0, "active": 1, "repeat": 3}, [[0], [1], [2]]),
        ({"wait": 0, "active": 5, "skip_first": 7}, [[7, 8, 9]]),
        ({"wait": 20, "active": 1}, []),
    ],
)
def test_the_handler_gets_each_cycles_steps(trace_of, plan, cycles):
    traces = []
    run(9, schedule=schedule(**plan), on_trace_ready=lambda prof: traces.append(trace_of(prof)))
    steps = [[n for n in trace.names("cpu_op") if "Step" in n] for trace in traces]
    assert steps == [[f"ProfilerStep#{step}" for step in cycle] for cycle in cycles]
    for trace, cycle in zip(traces, cycles, strict=True):
        assert trace.names("kernel") == ["aten::exp" for step in cycle if step < 9]


def test_text_exports(tmp_path, trace_of):
    config = _ExperimentalConfig(
        export_type=ExportType.Text,
        profiler_level=ProfilerLevel.Level1,
        aic_metrics=AiCMetrics.AiCoreNone,
        gc_detect_threshold=None,
    )
    handler = tensorboard_trace_handler(str(tmp_path / "new"), worker_name="rank0")
    plan = schedule(wait=0, active=2, repeat=2)
    details = {"record_shapes": True, "profile_memory": True, "with_stack": True}
    run(4, schedule=plan, on_trace_ready=handler, experimental_config=config, **details)

    _, folder = sorted(tmp_path.glob(f"new/rank0_{os.getpid()}_*_ascend_pt/{OUTPUT}"))
    assert trace_of(folder / "trace_view.json").names("kernel") == ["aten::exp"] * 2
    kernels = rows(folder / "kernel_details.csv")
    assert [(row["Step Id"], row["Name"], row["Input Shapes"]) for row in kernels] == [
        ("2", "aten::exp", "2,3"),
        ("3", "aten::exp", "2,3"),
    ]
    step, block, op = rows(folder / "operator_details.csv")[:3]
    assert (step["Name"], block["Name"], op["Name"]) == ("ProfilerStep#2", "'=work", "aten::exp")
    assert "test_profiler_cycles.py" in op["Call Stack"]
    assert float(step["Device Self Duration(us)"]) == 0
    assert step["Device Total Duration(us)"] == kernels[0]["Duration(us)"]
    assert len(rows(folder / "memory_record.csv")) == 4


def test_a_database_as_verl_asks_for_it(tmp_path):
    config = torch_npu.profiler._ExperimentalConfig(
        profiler_level=ProfilerLevel.Level2,
        export_type=ExportType.Db,
        data_simplification=True,
        msprof_tx=True,
        mstx_domain_exclude=["communication"],
    )
    prof = profile(
        **dict.fromkeys(["with_modules", "with_stack", "record_shapes", "profile_memory"], True),
        activities=[ProfilerActivity.NPU, ProfilerActivity.CPU],
        on_trace_ready=tensorboard_trace_handler(str(tmp_path), analyse_flag=True),
        experimental_config=config,
    )
    x = torch.ones(2, device="npu:1")
    prof.start()
    mstx.mstx_range("actor's update")(x.exp)()
    prof.step()
    prof.stop()

    [raw] = tmp_path.glob("*_ascend_*/PROF_*")
    [file] = (raw.parent / OUTPUT).iterdir()
    assert file.name == "ascend_pytorch_profiler.db"
    with contextlib.closing(sqlite3.connect(file)) as database:
        launches = database.execute("""
            SELECT op.value, kernel.value, deviceId, streamId FROM PYTORCH_API api
            JOIN CONNECTION_IDS link ON link.id = api.connectionId
            JOIN TASK ON TASK.connectionId = link.connectionId
            JOIN COMPUTE_TASK_INFO info USING (globalTaskId)
            JOIN STRING_IDS op ON op.id = api.name JOIN STRING_IDS kernel ON kernel.id = info.name
        """)
        assert list(launches) == [("aten::exp", "aten::exp", 1, 0)]
        ranges = database.execute("SELECT value FROM MSTX_EVENTS JOIN STRING_IDS ON id = message")
        assert list(ranges) == [("actor's update",)]


def test_a_thread_that_sleeps_throughout_is_left_out(tmp_path, trace_of):
    """A progress bar keeps such a thread."""
    finished = threading.Event()
    sleeper = threading.Thread(target=finished.wait)
    sleeper.start()
    while not finished._cond._waiters:
        os.sched_yield()
    config = _ExperimentalConfig(export_type=[ExportType.Text, ExportType.Db])
    handler = tensorboard_trace_handler(tmp_path)
    try:
        with profile(with_stack=True, experimental_config=config, on_trace_ready=handler):
            torch.ones(2, device="npu")
    finally:
        finished.set()
        sleeper.join()
    [output] = tmp_path.glob(f"*/{OUTPUT}")
    calls = trace_of(output / "trace_view.json").names("python_function")
    assert calls and not any(name.endswith(": _bootstrap") for name in calls)
    assert (output / "ascend_pytorch_profiler.db").exists()


def test_analysing_later_gives_the_same_trace(tmp_path):
    prof = run(on_trace_ready=tensorboard_trace_handler(tmp_path, analyse_flag=False))
    [folder] = tmp_path.iterdir()
    assert not (folder / OUTPUT).exists()
    analyse(tmp_path)
    prof.export_chrome_trace(tmp_path / "direct.json")
    direct = (tmp_path / "direct.json").read_text()
    assert (folder / OUTPUT / "trace_view.json").read_text() == direct
    for _ in range(2):
        analyse(str(folder), export_type="db")
    assert (folder / OUTPUT / "ascend_pytorch_profiler.db").exists()

    [raw] = folder.glob("PROF_*/*")
    raw.write_text(json.dumps(json.loads(raw.read_text()) | {"format_version": 2}))
    with pytest.warns(UserWarning, match="the format version is 2"):
        analyse(folder)
    with pytest.warns(UserWarning, match="holds no profile"):
        analyse(tmp_path / "elsewhere")


def test_metadata_and_the_default_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND_WORK_PATH", str(tmp_path))
    handler = tensorboard_trace_handler(worker_name="../" + "汉" * 100)
    with profile(on_trace_ready=handler, custom_trace_id_callback=lambda: "run 7") as prof:
        prof.add_metadata("model", 'a "b"')
        prof.add_metadata_json("sizes", '{"tp": 2}')
    [file] = tmp_path.glob("profiling_data/.._汉*/profiler_metadata.json")
    expected = {"trace_id": prof.get_trace_id(), "model": 'a "b"', "sizes": {"tp": 2}}
    assert json.loads(file.read_text()) == expected | {"trace_id": "run 7"}


def test_files_are_named_for_the_rank(tmp_path):
    torch.distributed.init_process_group("fake", rank=3, world_size=4, store=FakeStore())
    try:
        config = _ExperimentalConfig(export_type=[ExportType.Db, ExportType.Text])
        run(on_trace_ready=tensorboard_trace_handler(tmp_path), experimental_config=config)
    finally:
        torch.distributed.destroy_process_group()
    names = {file.name for file in tmp_path.rglob("*")}
    assert {"profiler_info_3.json", "ascend_pytorch_profiler_3.db", "trace_view.json"} <= names


def test_an_execution_trace_runs_beside_the_profile(tmp_path):
    file = tmp_path / "execution.json"
    observer = torch.profiler.ExecutionTraceObserver().register_callback(str(file))
    run(execution_trace_observer=observer)
    observer.unregister_callback()
    assert "aten::exp" in {node["name"] for node in json.loads(file.read_text())["nodes"]}


def test_stacks(tmp_path):
    run(2, with_stack=True).export_stacks(tmp_path / "stacks", "self_npu_time_total")
    [line] = (tmp_path / "stacks").read_text().splitlines()
    stack, microseconds = line.split(" ")
    assert ":_run;" in stack
    assert stack.endswith(";aten::exp")
    assert int(microseconds) > 0


def test_a_profile_that_is_never_stopped_is_saved_at_exit(python, tmp_path, trace_of):
    python(
        """
        import torch
        from torch_npu.profiler import profile, tensorboard_trace_handler
        profile(on_trace_ready=tensorboard_trace_handler(), with_stack=True).start()
        torch.empty(2, device="npu").zero_()
        """,
        cwd=tmp_path,
    )
    [file] = tmp_path.glob(f"*/{OUTPUT}/trace_view.json")
    assert trace_of(file).names("kernel") == ["aten::zero_"]


def test_a_folder_that_cannot_be_written_warns_and_loses_nothing(tmp_path, trace_of):
    (tmp_path / "taken").touch()
    with pytest.warns(UserWarning, match="on_trace_ready failed.*taken"):
        prof = run(on_trace_ready=tensorboard_trace_handler(tmp_path / "taken"))
    assert trace_of(prof).names("kernel") == ["aten::exp"]


@pytest.mark.parametrize("activities", [None, [ProfilerActivity.NPU]])
def test_a_second_profile_warns_and_leaves_the_first_alone(trace_of, activities):
    with profile() as outer, pytest.warns(UserWarning, match="another profile is running"):
        run(activities=activities)
    assert trace_of(outer).names("kernel")[-1] == "aten::exp"


def test_an_error_in_the_program_passes_through_and_the_cycle_is_kept():
    cycles = []
    with pytest.raises(KeyError), profile(on_trace_ready=cycles.append) as prof:
        raise KeyError
    assert cycles == [prof]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: run(activities=[torch.profiler.ProfilerActivity.CPU]), "parameter activities"),
        (lambda: run(record_shapes="yes"), "parameter record_shapes"),
        (lambda: run(schedule=torch.profiler.schedule(wait=0, warmup=1, active=1)), "must return"),
        (lambda: run(schedule=lambda step: ProfilerAction(0 if step else 2)), "followed by NONE"),
        (lambda: schedule(wait=0, active=0), "parameter active"),
        (lambda: _ExperimentalConfig(export_type="csv"), "parameter export_type"),
        (lambda: _ExperimentalConfig(profiler_level=1), "parameter profiler_level"),
        (lambda: _ExperimentalConfig(mstx_domain_include="a"), "parameter mstx_domain_include"),
        (lambda: profile().export_chrome_trace("never.json"), "has not finished a cycle"),
        (lambda: run().step(), "not running"),
        (lambda: run().export_stacks("never.txt"), "requires with_stack"),
        (lambda: run().add_metadata_json("key", "{"), "JSONDecodeError"),
    ],
)
def test_a_mistake_warns_and_the_program_goes_on(mistake, words):
    with pytest.warns(UserWarning, match=words):
        mistake()
