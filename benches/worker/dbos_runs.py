"""The benchmark's runs under dbos: each waits for a signal, and then has its effects.

Usage: dbos_runs.py URL AT_ONCE SECONDS EFFECTS. It prints "ready" after a warm-up, waits for a line, keeps
that many runs going for that long, and prints the runs a second.
"""

import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS


@DBOS.step()
def effect(number: int) -> int:
    return number


@DBOS.workflow()
def job(effects: int) -> int:
    if DBOS.recv("go", timeout_seconds=3600) is None:
        raise RuntimeError("the signal did not come")
    return len([effect(number) for number in range(effects)])


def run_until(deadline: float, effects: int) -> int:
    runs = 0
    while runs == 0 or time.monotonic() < deadline:
        # The handle of a workflow in this process waits for its thread, and does not poll.
        handle = DBOS.start_workflow(job, effects)
        DBOS.send(handle.workflow_id, True, "go")
        if handle.get_result() != effects:
            raise RuntimeError("an effect is missing")
        runs += 1
    return runs


def runs_per_second(at_once: int, seconds: float, effects: int) -> float:
    start = time.monotonic()
    with ThreadPoolExecutor(at_once) as clients:
        runs = sum(clients.map(run_until, [start + seconds] * at_once, [effects] * at_once))
    return runs / (time.monotonic() - start)


def main() -> None:
    url, at_once, seconds, effects = sys.argv[1:]
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url.replace("postgres://", "postgresql://", 1),
            "dbos_system_schema": "fellow_bench_dbos",
            "executor_id": str(uuid.uuid4()),
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    runs_per_second(int(at_once), 0, int(effects))
    print("ready", flush=True)
    input()
    print(runs_per_second(int(at_once), float(seconds), int(effects)), flush=True)
    DBOS.destroy()


if __name__ == "__main__":
    main()
