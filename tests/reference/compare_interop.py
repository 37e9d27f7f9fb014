#!/usr/bin/env python3
"""Exchanges tensors with PyTorch through DLPack, and trains PyTorch's tensors beside its own AdamW and GradScaler.

usage: compare_interop.py [LIBRARY]. Without LIBRARY, it first builds compare_interop.cpp with $CXX.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int64, c_void_p, py_object
from pathlib import Path

import torch
from torch.multiprocessing.reductions import StorageWeakRef

BACKWARD = ctypes.CFUNCTYPE(None, POINTER(c_double))
# A capsule keeps a pointer to its name.
FRESH, USED = b"dltensor", b"used_dltensor"


def declare(function, result, *arguments):
    function.restype, function.argtypes = result, arguments


def load(path):
    library = ctypes.PyDLL(path)
    declare(library.through_halfstep, c_void_p, c_void_p, c_char_p, c_bool)
    declare(library.last_error, c_char_p)
    declare(library.bytes_held, c_int64)
    declare(library.narrow, None, c_int64, c_void_p, c_void_p, c_void_p)
    declare(library.begin_training, c_void_p, c_int64, c_void_p, c_void_p, c_void_p)
    declare(library.train, c_bool, c_void_p, BACKWARD)
    declare(library.end_training, None, c_void_p)
    declare(ctypes.pythonapi.PyCapsule_GetPointer, c_void_p, py_object, c_char_p)
    declare(ctypes.pythonapi.PyCapsule_SetName, ctypes.c_int, py_object, c_char_p)
    declare(ctypes.pythonapi.PyCapsule_New, py_object, c_void_p, c_char_p, c_void_p)
    return library


def through(library, tensor, square=False, dtype=None):
    capsule = torch.utils.dlpack.to_dlpack(tensor)
    name = str(dtype or tensor.dtype).removeprefix("torch.").encode()
    result = library.through_halfstep(ctypes.pythonapi.PyCapsule_GetPointer(capsule, FRESH), name, square)
    if not result:
        raise ValueError(library.last_error().decode())
    ctypes.pythonapi.PyCapsule_SetName(capsule, USED)
    return torch.from_dlpack(ctypes.pythonapi.PyCapsule_New(result, FRESH, None))


def check_values(library):
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        whole = torch.randn(5, 3, 37).to(dtype)
        for x in (whole, whole[1:4], whole[2, 1, 3:], whole[0, 0, 0], whole[:0], whole[0, :1].T):
            same = through(library, x)
            assert same.dtype == dtype and torch.equal(same, x)
            assert x.numel() == 0 or same.data_ptr() == x.data_ptr()
            assert torch.equal(through(library, x, square=True), x * x)
    print("values: 4 types and 6 shapes agree bit for bit, and are not copied")


def check_lifetimes(library):
    x = torch.arange(1000.0)
    storage = StorageWeakRef(x.untyped_storage())
    same = through(library, x)
    del x
    assert not storage.expired() and same[999] == 999
    square = through(library, same, square=True)
    del same
    assert storage.expired() and library.bytes_held() >= 4000 and square[3] == 9
    del square
    assert library.bytes_held() == 0
    print("lifetimes: each side frees its memory when the other has finished with it")


def check_refusals(library):
    x = torch.ones(2, 3)
    for tensor, words in (
        (x.half(), "needs float32, but got float16"),
        (x.long(), "got int64"),
        (x.T, "needs the strides [2, 1], but got [1, 3]"),
        (x[:1].expand(2, 3), "but got [0, 1]"),
        (torch.ones([1] * 7), "at most 6 axes"),
    ):
        try:
            through(library, tensor, dtype=torch.float32)
        except ValueError as error:
            assert words in str(error), error
        else:
            raise AssertionError(f"no error with '{words}'")
    print("refusals: wrong types, strides and ranks are named")


def check_rounding(library):
    """Every sign, exponent and kept digit, with what is dropped at and around a tie."""
    high = torch.arange(-(2**19), 2**19, dtype=torch.int32) << 12
    values = torch.cat([high, high + 1, high + 0xFFF]).view(torch.float32)
    values = values[~values.isnan()]
    results = [torch.empty_like(values, dtype=dtype) for dtype in (torch.float16, torch.bfloat16)]
    library.narrow(len(values), values.data_ptr(), *(result.data_ptr() for result in results))
    for result in results:
        assert torch.equal(result.view(torch.int16), values.to(result.dtype).view(torch.int16))
    print(f"rounding: {len(values)} floats give the same bits in fp16 and bf16")


def check_training(library, steps=60):
    """Both sides get the same fp16 gradients, from PyTorch's autograd through halfstep's fp16 copy."""
    inputs, targets = torch.randn(64, 300), torch.randn(64)
    ours, copy, gradient = torch.randn(300) / 10, torch.empty(300).half(), torch.empty(300).half()
    theirs = ours.clone().requires_grad_()
    optimizer = torch.optim.AdamW([theirs], lr=0.01, weight_decay=0.1)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**20, growth_interval=5)
    run = library.begin_training(300, ours.data_ptr(), copy.data_ptr(), gradient.data_ptr())
    scales, skips = [], 0

    @BACKWARD
    def backward(scale):
        scales.append(scale[0])
        weights = copy.clone().requires_grad_()
        ((inputs @ weights.float() - targets).square().mean() * scale[0]).backward()
        gradient.copy_(weights.grad)

    for _ in range(steps):
        skipped = library.train(run, backward)
        assert scales[-1] == scaler.scale(torch.ones(())) and skipped != bool(gradient.isfinite().all())
        skips += skipped
        theirs.grad = gradient.float()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_([theirs], 1)
        scaler.step(optimizer)
        scaler.update()
        assert torch.equal(copy, ours.half())
    library.end_training(run)
    error = float((ours - theirs.detach()).norm() / ours.norm())
    assert len(scales) == steps and 0 < skips < steps and error <= steps * 2.0**-24, error
    print(f"training: {steps} steps, {skips} skipped, the same scales, and weights within {error:.1e}")


def build(folder):
    source, path = Path(__file__).with_suffix(".cpp"), f"{folder}/compare_interop.so"
    flags = ["-std=c++20", "-shared", "-fPIC", "-pthread", f"-I{source.parents[2] / 'include'}"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", path], check=True)
    return path


if __name__ == "__main__":
    torch.manual_seed(1)
    print("PyTorch", torch.__version__)
    with tempfile.TemporaryDirectory() as temporary:
        loaded = load(sys.argv[1] if len(sys.argv) > 1 else build(temporary))
    for check in (check_values, check_lifetimes, check_refusals, check_rounding, check_training):
        check(loaded)
