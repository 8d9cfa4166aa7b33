import threading

from cybernetics.jobs import leases, worker

released, swept = threading.Event(), threading.Semaphore(0)


def stuck():
    released.wait()


def quick():
    swept.release()


def test_a_slow_sweep_holds_up_no_other(settings, monkeypatch):
    settings.SWEEPS = [f"{__name__}.stuck", f"{__name__}.quick"]
    monkeypatch.setattr(worker, "SWEEP_SECONDS", 0.01)
    monkeypatch.setattr(leases, "draining", threading.Event())

    worker.start_sweeps()
    threads = [thread for thread in threading.enumerate() if thread.name in settings.SWEEPS]
    try:
        assert all(swept.acquire(timeout=10) for _ in range(3))
    finally:
        leases.draining.set()
        released.set()
        for thread in threads:
            thread.join()
