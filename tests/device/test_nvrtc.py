"""The kernels compile for each generation of card. NVRTC needs no GPU, only the `nvrtc` extra."""

import ctypes
from pathlib import Path

import pytest

from acu_spark.device.gpu_kernels import source


@pytest.fixture(scope="module")
def nvrtc():
    wheel = pytest.importorskip("nvidia.cuda_nvrtc")
    folder = Path(next(iter(wheel.__path__)), "lib")
    ctypes.CDLL(str(min(folder.glob("libnvrtc-builtins.so.*"))))
    return ctypes.CDLL(str(folder / "libnvrtc.so.12"))


def output(nvrtc, program, kind):
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
    return buffer.raw


@pytest.mark.parametrize("card", ["sm_75", "sm_80", "sm_90"])
def test_the_kernels_compile(nvrtc, card):
    program = ctypes.c_void_p()
    code = source().encode()
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), code, b"kernels.cu", 0, None, None)
    options = (ctypes.c_char_p * 2)(f"-arch={card}".encode(), b"-ftz=true")  # as CuPy's
    failed = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = output(nvrtc, program, "ProgramLog")
    binary = output(nvrtc, program, "CUBIN")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert not failed, log.decode()
    for name in (b"product", b"offer", b"posterior"):
        assert b".text." + name in binary
