"""Markdown tables, and the targets that figures are held to. A figure is NaN where its peer is not installed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


def text_of(cell: str | float) -> str:
    if isinstance(cell, str):
        return cell
    return "skipped" if math.isnan(cell) else f"{cell:.0f}" if cell >= 100 else f"{cell:.3g}"


class Table:
    def __init__(self, *headings: str) -> None:
        print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")

    def row(self, *cells: str | float) -> None:
        print(f"| {' | '.join(map(text_of, cells))} |", flush=True)


@dataclass
class Goal:
    """Limits `figure / peer`, or the figure itself if it has no peer."""

    title: str
    figure: float
    unit: str
    peer: float = 1
    peer_name: str = ""
    least: float = 0
    most: float = math.inf

    def margin(self) -> float:
        ratio = self.figure / self.peer
        return ratio / self.least if self.least else self.most / ratio

    def result(self) -> str:
        return "skipped" if math.isnan(self.margin()) else "met" if self.margin() >= 1 else "missed"

    def cells(self) -> list[str | float]:
        limit = f"≥ {text_of(self.least)}" if self.least else f"≤ {text_of(self.most)}"
        beside: list[str | float] = [f"{self.peer_name}: {text_of(self.peer)}", self.figure / self.peer]
        figure = "skipped" if math.isnan(self.figure) else f"{text_of(self.figure)} {self.unit}"
        return [self.title, figure, *(beside if self.peer_name else ["", ""]), limit, self.result()]


def worst(goals: Iterable[Goal]) -> Goal:
    return min(goals, key=lambda goal: math.inf if goal.result() == "skipped" else goal.margin())
