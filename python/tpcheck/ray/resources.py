"""What a task asks of Ray, and how many such tasks the cluster has room for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import ray


class Resources:
    def __init__(self, options: Mapping[str, Any]) -> None:
        if not ray.is_initialized():
            raise RuntimeError("Ray is not connected: call ray.init() first")
        named = {name: options[name] for name in ("num_cpus", "num_gpus", "resources") if name in options}
        given = {**options.get("ray_options", {}), **named}
        self._request = {"num_cpus": options.get("threads", 1), **given}
        self._has_own_cpus = "num_cpus" in given or "threads" in options
        self._free_cpus = ray.available_resources().get("CPU", 0) // len(_nodes())

    def slots(self) -> int:
        return sum(map(self._slots_on, _nodes()))

    def request(self, is_alone: bool) -> dict[str, Any]:
        """A task that runs alone gets the mean of the CPUs that were free on a node: some node had that many."""
        if self._has_own_cpus or not is_alone:
            return self._request
        largest = max((node.get("CPU", 0) for node in _nodes() if self._slots_on(node)), default=0)
        return self._request | {"num_cpus": max(min(self._free_cpus, largest), 1)}

    def needs(self) -> dict[str, float]:
        request = self._request
        needs = {"CPU": request["num_cpus"], "GPU": request.get("num_gpus"), "memory": request.get("memory")}
        return {name: amount for name, amount in (needs | dict(request.get("resources") or {})).items() if amount}

    def _slots_on(self, node: Mapping[str, float]) -> int:
        return math.floor(min((node.get(name, 0) / amount for name, amount in self.needs().items()), default=1))


def _nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]
