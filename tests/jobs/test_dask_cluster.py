import sys

import cloudpickle
from distributed import LocalCluster

import bsscli
from bsscli.jobs.execution import dask_cluster


def start_cluster(worker_count):
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
    )


def test_run_on_cluster_times_out_without_workers(bss, talk, monkeypatch):
    monkeypatch.setattr(dask_cluster, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(dask_cluster, "WORKER_TIMEOUT_SECONDS", 0.05)
    with start_cluster(0) as cluster:
        assert "had no workers" in bss(f"separate talk.wav --scheduler {cluster.scheduler_address}", status=1).stderr


def test_run_on_cluster_rejects_worker_with_another_version(bss, talk, monkeypatch):
    task = dask_cluster.build_task("0.0.1")
    monkeypatch.setattr(dask_cluster, "build_task", lambda version: task)
    with start_cluster(1) as cluster:
        error = bss(f"separate talk.wav --scheduler {cluster.scheduler_address}", status=1).stderr
    assert f"has bsscli {bsscli.__version__}" in error


def test_build_task_loads_and_reports_without_bsscli(monkeypatch):
    serialized_task = cloudpickle.dumps(dask_cluster.build_task(bsscli.__version__))
    with monkeypatch.context() as patch:
        for name in [name for name in sys.modules if name.partition(".")[0] == "bsscli"]:
            patch.setitem(sys.modules, name, None)
        problem = cloudpickle.loads(serialized_task)(b"")
    assert "cannot import bsscli" in problem
