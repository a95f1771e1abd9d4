"""Runs the library's tasks on Ray."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError

from .resources import Resources
from .worker import Job

_log = logging.getLogger("tpcheck.ray")

# A result, or else why there is none. Neither is there if the task was not needed.
Outcome = tuple[bytes | None, str]


class Task(NamedTuple):
    """As in checkers/commands/cluster/cluster.h."""

    name: str
    bundle: int
    order: bytes
    is_alone: bool
    race: int | None


class Scheduler:
    """After an interrupt or an exception it runs nothing more, and lets the library report what has arrived."""

    def __init__(self, job: Job, resources: Resources, retries: int) -> None:
        self._job = ray.put(job)
        self._perform = ray.remote(Job.perform)
        self._resources = resources
        self.retries = retries
        self.ended_by: BaseException | None = None

    def __call__(
        self, bundles: Sequence[bytes], tasks: Sequence[tuple[Any, ...]]
    ) -> list[tuple[bytes | None, str, str]]:
        """Each task's outcome, and how its earlier attempts ended."""
        batch = _Batch(self, [Task(*fields) for fields in tasks])
        try:
            if self.ended_by is None:
                batch.run([ray.put(bundle) for bundle in bundles])
        except (KeyboardInterrupt, RayTaskError) as error:
            self.ended_by = error
        finally:
            _cancel(list(batch.running))
        cause = "it was interrupted" if isinstance(self.ended_by, KeyboardInterrupt) else "a task raised an exception"
        return [
            (*batch.outcomes.get(index, (None, cause)), "; ".join(batch.crashes[index])) for index in range(len(tasks))
        ]

    def start(self, task: Task, bundle: Any) -> Any:
        request = self._resources.request(task.is_alone)
        # Ray's own retries would never end for a task that runs out of memory.
        remote = self._perform.options(**{"name": task.name, **request, "max_retries": 0})
        return remote.remote(self._job, bundle, task.order, max(int(request["num_cpus"]), 1))


class _Batch:
    """Tasks that may run side by side. Each gets one outcome, however many attempts it takes."""

    def __init__(self, scheduler: Scheduler, tasks: list[Task]) -> None:
        self._scheduler = scheduler
        self._tasks = tasks
        self._attempts: Counter[int] = Counter()
        self._decided_races: set[int] = set()
        self.running: dict[Any, int] = {}
        self.outcomes: dict[int, Outcome] = {}
        self.crashes: dict[int, list[str]] = defaultdict(list)

    def run(self, bundles: list[Any]) -> None:
        due = list(range(len(self._tasks)))
        while due or self.running:
            for index in due:
                self.running[self._scheduler.start(self._tasks[index], bundles[self._tasks[index].bundle])] = index
            ray.wait(list(self.running))
            ended, _ = ray.wait(list(self.running), num_returns=len(self.running), timeout=0)
            due = [index for index in map(self._collect, ended) if index is not None]
            self._drop_unneeded(due)

    def _collect(self, ended: Any) -> int | None:
        """Returns its index if it is to be tried again."""
        index = self.running.pop(ended)
        task = self._tasks[index]
        self._attempts[index] += 1
        try:
            result, has_failed = ray.get(ended)
        except RayTaskError:
            raise
        except RayError as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            _log.warning("%s: attempt %d was lost: %s", task.name, self._attempts[index], cause)
            if self._attempts[index] <= self._scheduler.retries:
                self.crashes[index].append(f"attempt {self._attempts[index]} ended in {cause}")
                return index
            self.outcomes[index] = None, f"attempt {self._attempts[index]}, the last, ended in {cause}"
            return None
        _log.info("%s: %s", task.name, "it found a fault" if has_failed else "done")
        self.outcomes[index] = result, ""
        if has_failed and task.race is not None:
            self._decided_races.add(task.race)
        return None

    def _drop_unneeded(self, due: list[int]) -> None:
        unneeded = {index for index in [*due, *self.running.values()] if self._tasks[index].race in self._decided_races}
        self.outcomes |= dict.fromkeys(unneeded, (None, ""))
        due[:] = [index for index in due if index not in unneeded]
        rivals = [one for one, index in self.running.items() if index in unneeded]
        _cancel(rivals)
        for rival in rivals:
            del self.running[rival]


def _cancel(tasks: list[Any]) -> None:
    """It ends their workers. An interrupt would miss a kernel that hangs, and spoil an import for the next task."""
    for task in tasks:
        ray.cancel(task, force=True)
