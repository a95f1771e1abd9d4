"""A sample of bench/torch_operations.py."""

import math
import runpy
from pathlib import Path

import pytest
import torch

import tpcheck

CATALOGUE = runpy.run_path(str(Path(__file__).resolve().parents[2] / "bench" / "torch_catalogue.py"))
OPERATIONS = CATALOGUE["OPERATIONS"]


def verdicts(name, type_name):
    operation = OPERATIONS[name]
    return [tpcheck.check(program, operation.kernel).verdict for program in operation.programs(type_name, False)]


@pytest.mark.parametrize("type_name", CATALOGUE["TYPES"])
@pytest.mark.parametrize("name", ["div", "silu", "softmax", "layer_norm", "linear"])
def test_pytorchs_operations_keep_to_their_definitions(name, type_name):
    assert verdicts(name, type_name) == ["pass"]


@pytest.mark.parametrize("name", ["add_number", "cube", "logsumexp", "softmax_columns", "log_softmax", "mse_loss"])
def test_a_rounding_inside_pytorch_is_found_and_its_declaration_explains_it(name):
    assert verdicts(name, "bf16") == ["fail", "pass"]


def test_gelu_is_permitted_where_its_polynomial_is_worst():
    x = torch.arange(-3.5, -2.9, 2**-21, dtype=torch.float64).float()
    tpcheck.assert_close(torch.nn.functional.gelu(x), "gelu(x)", x=x)


def test_pytorch_alone_shows_such_a_rounding():
    x = torch.ones(2, dtype=torch.bfloat16)
    assert x.logsumexp(0).item() == 1.6875
    assert torch.tensor(1 + math.log(2)).bfloat16().item() == 1.6953125
