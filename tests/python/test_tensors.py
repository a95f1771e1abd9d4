import tracemalloc
import warnings

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.testing._internal.two_tensor import TwoTensor

import tpcheck

DTYPES = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
DTYPES += ["int8", "uint8", "int16", "int32", "int64", "bool"]


class OnlyDLPack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


class OnAnotherDevice:
    def __init__(self, tensor):
        self._tensor = tensor

    def __dlpack_device__(self):
        return 10, 0  # ROCm

    def __dlpack__(self, *, dl_device=None, **options):
        assert dl_device == (1, 0)
        return self._tensor.__dlpack__(**options)


def freed(tensor):
    tensor.untyped_storage().resize_(4)
    return tensor


def assert_reads_as(tensor, values):
    """`values` is a plain array of doubles."""
    tpcheck.assert_close(values, "x", x=tensor)
    wrong = values.copy()
    wrong.flat[-1] += 1
    with pytest.raises(tpcheck.FailedError):
        tpcheck.assert_close(wrong, "x", x=tensor)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("wrap", [lambda x: x, OnlyDLPack, OnAnotherDevice], ids=["torch", "dlpack", "device"])
def test_each_dtype_is_read_through_dlpack(dtype, wrap):
    x = (torch.arange(24.0).reshape(4, 6) * 1.25).to(getattr(torch, dtype))
    for view in (x, x.T, x[1:, ::2], x[2, 3], x[:1].expand(3, 6)):
        assert_reads_as(wrap(view), view.double().contiguous().numpy())


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_is_read_from_numpy(dtype):
    x = (np.arange(24.0).reshape(2, 3, 4) * 1.25).astype(getattr(ml_dtypes, dtype, dtype))
    for view in (x, x.transpose(2, 0, 1), x[::-1, :, ::-2], x[1, 2, 3, ...], np.broadcast_to(x[0, 0], (2, 4))):
        assert_reads_as(view, view.astype(np.float64, order="C"))


def test_unusual_memory_is_read_by_value():
    values = np.arange(6.0) / 4
    assert_reads_as(values.astype(">f4"), values)
    record = np.zeros(6, [("tag", "u1"), ("value", "f4")])
    record["value"] = values
    assert_reads_as(record["value"], values)
    assert_reads_as(torch.nn.Parameter(torch.from_numpy(values)), values)
    assert_reads_as((torch.from_numpy(values) * 1j).conj().imag, -values)
    assert_reads_as(list(values), values)
    large = np.arange(300 * 700.0).reshape(300, 700).T
    assert_reads_as(large, large.copy())


def test_a_packed_array_is_not_copied_in_python():
    x = np.ones((512, 512), ml_dtypes.bfloat16)
    tracemalloc.start()
    tpcheck.assert_close(x, "x", x=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 8


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (torch.ones(2, dtype=torch.complex64), "`x` has the dtype complex64"),
        (torch.ones(2).to(torch.float8_e4m3fnuz), "`x` has the dtype float8_e4m3fnuz"),
        (np.ones(2, ml_dtypes.float8_e4m3), "`x` has the dtype float8_e4m3,"),
        (np.ones(2, np.uint32), "`x` has the dtype uint32"),
        (OnlyDLPack(np.ones(2, np.uint16)), "`x` has DLPack's dtype 1 with 16 bits"),
        (torch.ones(2, device="meta"), "`x` is no dense tensor"),
        (torch.ones(2).to_sparse(), "`x` is no dense tensor"),
        (TwoTensor(torch.ones(3), torch.ones(3))[1:], "`x` is no dense tensor"),
        (freed(torch.ones(2)), "`x` is no dense tensor"),
        ("text", "`x` must be a tensor, and is str"),
        (object(), "`x` must be a tensor, and is object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_tensor_of_ours_is_named(tensor, cause):
    with pytest.raises(TypeError, match=cause):
        tpcheck.assert_close(np.ones(2), "x", x=tensor)


def test_a_host_that_flushes_subnormals_changes_no_verdict():
    x = np.full(1 << 16, 1e-40, np.float32)
    wide = x.astype(np.float64)
    assert torch.set_flush_denormal(True)
    try:
        with warnings.catch_warnings(action="ignore"):
            tpcheck.assert_close(wide, "math ieee\nx", x=x)
            with pytest.raises(tpcheck.FailedError):
                tpcheck.assert_close(np.zeros(x.shape), "math ieee\nx", x=x)
    finally:
        torch.set_flush_denormal(False)
