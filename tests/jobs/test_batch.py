import codecs
import csv
import json
import multiprocessing
import os
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

import bsscli
from bsscli.config.options import Options
from bsscli.io.atomic_writes import open_staging_directory
from bsscli.io.input_discovery import find_inputs
from bsscli.jobs.batch_summary import update_summary
from bsscli.jobs.execution import process_pool
from bsscli.jobs.job import Job
from tests.support.audio_fixtures import (
    BSS_EXECUTABLE,
    FAST_FLAGS,
    FAST_OPTIONS,
    load_report,
    read_directory_bytes,
    write_audio_file,
    write_mixture,
)

LONG_RUNNING_FLAGS = "-m auxiva --plain --iterations 100000"


def write_batch(file_count):
    return [write_mixture(f"in/{index}.wav", seed=index) for index in range(file_count)]


def read_summary(output_root="separated"):
    with Path(output_root, "summary.csv").open(newline="", encoding="utf-8-sig") as file:
        return {row["input"]: row for row in csv.DictReader(file)}


def count_staging_directories():
    return len(list(Path("separated").glob(".bss-*/*/")))


def build_jobs(paths):
    return [Job(recording, Path("separated"), Options(**FAST_OPTIONS)) for recording in find_inputs(paths)]


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def _restore_sigint():
    """A shell starts a background job with SIGINT ignored, and child processes would inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def start_process(executable, arguments, **popen_options):
    """Start a process in a new process group, and kill the group on exit."""
    command = [executable, *arguments.split()]
    with subprocess.Popen(
        command, preexec_fn=_restore_sigint, start_new_session=True, text=True, **popen_options
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_batch_isolates_failed_inputs_and_escapes_formulas_in_summary(bss):
    for name in ("=1+1.wav", "in/good.wav", "in/good/nested.wav"):
        write_mixture(name, references=True)
    Path("in/bad.wav").write_text("not audio")
    Path("empty").mkdir()
    result = bss(f"separate empty in =1+1.wav {FAST_FLAGS} --jobs 2", status=1)
    empty_directory_error, bad_file_error = sorted(result.stderr.splitlines()[-2:])
    assert empty_directory_error.startswith("Error: empty holds no audio")
    assert bad_file_error.startswith("Error: in/bad.wav is damaged, or is not audio")
    assert "3 done, 0 skipped, 2 failed" in result.stderr
    rows = read_summary()
    assert (rows["in/bad.wav"]["status"], rows["'=1+1.wav"]["output"]) == ("failed", "'=1+1")
    assert float(rows["in/good/nested.wav"]["sdr"]) > 15

    bss(f"separate in/good.wav {FAST_FLAGS} -o single --threads 2")
    assert read_directory_bytes("single").items() >= {
        (f"good/{name}", audio) for name, audio in read_directory_bytes("separated/=1+1", "*.wav").items()
    }


def test_update_summary_keeps_rows_of_summary_without_directions_column(bss):
    columns = "input,output,status,method,sources,sdr,sdr_improvement,sir,sar,si_sdr,confidence,seconds,warnings,error"
    Path("summary.csv").write_text(f"{columns}\nold.wav,old,done,ilrma,2,9.5,,,,,0.9,1.0,,\n")
    write_batch(1)
    bss(f"separate in -o . {FAST_FLAGS} --mic-spacing 0.05")
    rows = read_summary(".")
    assert (rows["old.wav"]["sdr"], rows["old.wav"]["directions"]) == ("9.5", "")
    expected_directions = [entry["direction_degrees"] for entry in load_report("0")["sources"]]
    assert json.loads(rows["in/0.wav"]["directions"]) == expected_directions


def test_update_summary_preserves_file_with_unknown_header(bss):
    write_batch(1)
    Path("summary.csv").write_text("take,rating\n")
    assert "summary.csv was not written" in bss(f"separate in -o . {FAST_FLAGS}").stderr
    assert Path("summary.csv").read_text() == "take,rating\n"


def test_update_summary_writes_bom_and_preserves_file_in_another_encoding(tmp_path):
    path = tmp_path / "summary.csv"
    assert update_summary(tmp_path, [{"input": "zoë.wav"}], create=True) == []
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    legacy_bytes = path.read_text("utf-8-sig").encode("cp1252")
    path.write_bytes(legacy_bytes)
    (warning,) = update_summary(tmp_path, [{"input": "bob.wav"}], create=True)
    assert "not UTF-8" in warning
    assert path.read_bytes() == legacy_bytes


@pytest.mark.parametrize(
    ("modify_state", "options", "expected_status"),
    [
        (lambda patch: None, "--threads 1", "skipped"),
        (lambda patch: write_mixture("talk.wav"), "", "skipped"),
        (lambda patch: write_mixture("talk.wav", seed=1), "--overwrite", "done"),
        (lambda patch: write_audio_file("talk.refs/1.wav", [0.1] * 16000), "", "done"),
        (lambda patch: os.truncate("separated/talk/source_2.wav", 1000), "", "done"),
        (lambda patch: Path("separated/talk/source_1.wav").unlink(), "", "done"),
        (lambda patch: patch.setattr(bsscli, "__version__", "99"), "", "done"),
        (lambda patch: None, "--seed 1", "done"),
        (lambda patch: None, "--format pcm24", "done"),
    ],
)
def test_resume_skips_only_identical_results(bss, talk, monkeypatch, modify_state, options, expected_status):
    bss(f"separate talk.wav {FAST_FLAGS}")
    modify_state(monkeypatch)
    result = bss(f"separate talk.wav {FAST_FLAGS} --resume --json {options}")
    assert json.loads(result.stdout)["status"] == expected_status


def test_resume_after_sigkill_skips_finished_inputs_and_writes_same_bytes(bss):
    write_batch(3)
    bss(f"separate in {FAST_FLAGS} -o expected --jobs 1")
    # Holding the staging lock of the last input blocks its job, so the batch cannot finish before the SIGKILL.
    with (
        open_staging_directory(Path("separated/2")),
        start_process(BSS_EXECUTABLE, f"separate in {FAST_FLAGS} --jobs 2", stdout=subprocess.PIPE) as process,
    ):
        assert all(process.stdout.readline() for _ in range(2))
    assert process.returncode == -signal.SIGKILL
    assert "1 done, 2 skipped, 0 failed" in bss(f"separate in {FAST_FLAGS} --resume --jobs 1").stderr
    assert read_directory_bytes("separated", "*.wav") == read_directory_bytes("expected", "*.wav")


def test_resume_after_sigkill_removes_stale_staging_directories(bss):
    write_batch(2)
    with start_process(BSS_EXECUTABLE, f"separate in {LONG_RUNNING_FLAGS} --jobs 2") as process:
        wait_until(lambda: count_staging_directories() == 2)
    assert process.returncode == -signal.SIGKILL
    assert count_staging_directories() == 2
    assert "2 done, 0 skipped, 0 failed" in bss(f"separate in {FAST_FLAGS} --resume --jobs 1").stderr
    assert not any(Path("separated").rglob(".*"))


@pytest.mark.parametrize(
    ("send_signal", "expected_status"),
    [(lambda pid: os.killpg(pid, signal.SIGINT), 130), (lambda pid: os.kill(pid, signal.SIGKILL), -9)],
)
def test_workers_exit_and_remove_temporary_files_when_parent_exits(bss, send_signal, expected_status):
    write_batch(3)
    with start_process(BSS_EXECUTABLE, f"separate in {LONG_RUNNING_FLAGS} --jobs 2", stderr=subprocess.PIPE) as process:
        wait_until(lambda: count_staging_directories() == 2)
        send_signal(process.pid)
        stderr = process.communicate(timeout=60)[1]  # The workers inherit the pipe, so this also waits for them.
        assert "Traceback" not in stderr
        assert ("0 of 3 inputs were finished" in stderr) == (expected_status == 130)
        assert process.returncode == expected_status
    assert not read_directory_bytes("separated")


def test_process_pool_fails_only_job_of_killed_worker(bss):
    results = process_pool.run_in_process_pool(build_jobs(write_batch(3)), max_workers=1)
    assert next(results).status == "done"
    (worker,) = multiprocessing.active_children()
    worker.kill()
    failed_result, last_result = results
    assert "in/1.wav: Its worker was killed" in failed_result.error
    assert last_result.status == "done"


def test_process_pool_serializes_jobs_that_exceed_memory_budget(bss, monkeypatch):
    jobs = build_jobs(write_batch(3))
    monkeypatch.setattr(process_pool, "get_memory_limit_bytes", lambda: 2 * process_pool.estimate_job_bytes(jobs[0]))
    results = process_pool.run_in_process_pool(jobs, max_workers=3)
    assert [len(multiprocessing.active_children()) for _ in results] == [1, 1, 1]


def test_concurrent_batches_share_output_directory_and_do_not_read_stdin(bss):
    write_batch(4)
    Path("list").write_text("next.wav\n")
    with ExitStack() as stack:
        stdin = stack.enter_context(Path("list").open())
        commands = [f"separate in/0.wav in/1.wav in/{index}.wav {FAST_FLAGS} --jobs 1" for index in (2, 3)]
        processes = [stack.enter_context(start_process(BSS_EXECUTABLE, command, stdin=stdin)) for command in commands]
        assert [process.wait() for process in processes] == [0, 0]
        assert stdin.read() == "next.wav\n"
    assert len(read_summary()) == 4
    assert len(read_directory_bytes("separated")) == 4 * 4 + 1


def test_cluster_rejects_malformed_scheduler_address(bss, talk):
    result = bss("separate talk.wav --scheduler nonesuch://", status=1)
    assert "Cannot connect to a Dask scheduler at nonesuch://" in result.stderr


def test_cluster_reschedules_jobs_of_killed_worker(bss, tmp_path_factory):
    write_batch(12)
    bss(f"separate in {FAST_FLAGS} -o expected")
    dask_executable, cluster_directory = BSS_EXECUTABLE.with_name("dask"), tmp_path_factory.mktemp("cluster")
    common_flags = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file scheduler.json"
    with ExitStack() as stack:

        def start_dask(arguments, **popen_options):
            return stack.enter_context(
                start_process(dask_executable, arguments, cwd=cluster_directory, **popen_options)
            )

        start_dask(f"scheduler {common_flags} --port 0")
        worker_arguments = f"worker {common_flags} --nthreads 1 --no-nanny --local-directory ."
        first_worker, _ = (start_dask(worker_arguments, stderr=subprocess.PIPE) for _ in range(2))
        assert any("Registered to" in line for line in first_worker.stderr)
        address = json.loads((cluster_directory / "scheduler.json").read_text())["address"]
        # The scheduler still assigns jobs to a stopped worker, so it has unfinished jobs when it is killed.
        first_worker.send_signal(signal.SIGSTOP)
        client = stack.enter_context(
            start_process(BSS_EXECUTABLE, f"separate in {FAST_FLAGS} --scheduler {address}", stdout=subprocess.PIPE)
        )
        client.stdout.readline()
        assert client.poll() is None
        first_worker.kill()
        assert client.wait(timeout=120) == 0
    assert read_directory_bytes("separated", "*.wav") == read_directory_bytes("expected", "*.wav")
