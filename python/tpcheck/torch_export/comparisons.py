"""A comparison with NaN has one result in PyTorch, and either in the language. So what reads it cannot be judged."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from .. import _core
from ..errors import UndecidedError
from ..reports import Report
from ..tensors import source_of, sources_of


class Lines(str):
    """A function's lines. `compared` has the text of each float that it compares, and the call that does."""

    compared: Mapping[str, str]

    def require_no_compared_nan(self, tensors: Mapping[str, Any]) -> None:
        """Raises UndecidedError if, with these tensors, the plan lets one of those hold a NaN."""
        __tracebackhide__ = True
        if self._doubt(self.compared, tensors) is None:
            return
        for operand, place in self.compared.items():
            if (report := self._doubt([operand], tensors)) is not None:
                error = UndecidedError(
                    f"{place} may meet a NaN, and tpcheck cannot judge what a comparison makes of one: "
                    "select by what causes it, as in `torch.where(n == 0, 0, x / n)`, or test inputs that give none"
                )
                error.report = report
                raise error

    def _doubt(self, operands: Iterable[str], tensors: Mapping[str, Any]) -> Report | None:
        """Judges "each element is a number" in place of the result."""
        tests = ", ".join(f"amin(reshape(abs({operand}) <= inf, [-1]))" for operand in operands)
        text = "\n".join([*self.splitlines()[:-1], f"amin([{tests}])"])
        report = Report(
            _core.judge_expression([source_of(torch.tensor(True, device="cpu"), "true")], text, sources_of(tensors), {})
        )
        return None if report and report.coverage[0]["pinned"] == 1 else report
