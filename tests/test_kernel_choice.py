"""Which library is loaded, and when the fused ops give way to their twins."""

import functools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import filelock
import numpy as np
import pytest
import tensorflow as tf

from dien_tf import DienError, layers
from dien_tf.ops import build, choice, library, scan


@pytest.fixture(autouse=True)
def first_use(monkeypatch):
    """Forgets what this process has chosen, until the test ends."""
    for module, name in [
        (library, "load"),
        (library, "load_gpu"),
        (choice, "_obstacle"),
        (choice, "choose_kernel"),
    ]:
        monkeypatch.setattr(module, name, functools.cache(getattr(module, name).__wrapped__))


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("DIEN_CACHE_DIR", str(tmp_path))
    return tmp_path / "ops"


@pytest.fixture
def compiled(monkeypatch, empty_cache):
    """The libraries that a stand-in for the slow compile was asked for."""
    names = []

    def compile_library(target, device):
        names.append(target.name)
        target.write_text(tf.__version__)

    monkeypatch.setattr(build, "compile_library", compile_library)
    return names


@pytest.fixture
def gpu(monkeypatch):
    """The CPU and its code stand in for a GPU and its own."""
    monkeypatch.setattr(choice, "_gpus", lambda: ["/CPU:0"])
    monkeypatch.setattr(library, "load_gpu", library.load)


def assert_gives_way(caplog, cause):
    chosen = choice.choose_kernel("auto")
    assert chosen.kernel == "tf"
    assert cause in chosen.reason
    assert "\n" not in chosen.reason
    assert f"pure-TensorFlow kernel: {chosen.reason}" in caplog.text
    with pytest.raises(DienError, match=cause):
        choice.choose_kernel("fused")


def test_the_option_and_the_dtype_choose_a_layers_ops(monkeypatch):
    monkeypatch.setattr(choice, "_gpus", list)
    assert layers.GRU(3).ops is choice.FUSED_ON_CPU
    assert layers.GRU(3, kernel="tf").ops is choice.TWINS
    assert layers.GRU(3, dtype="float64").ops is choice.TWINS
    with pytest.raises(DienError, match="computes in float32"):
        layers.GRU(3, kernel="fused", dtype="float64")


def test_on_a_gpu_only_the_scan_is_fused(gpu):
    ops = vars(choice.choose_ops("auto"))
    assert [name for name, op in ops.items() if op is not getattr(choice.TWINS, name)] == ["scan"]


def test_without_a_gpu_nvcc_is_never_run(monkeypatch):
    monkeypatch.setattr(choice, "_gpus", list)
    monkeypatch.setattr(library, "load_gpu", lambda: pytest.fail("asked for the GPU library"))
    assert choice.choose_kernel("auto").kernel == "fused"


def test_a_gpu_that_agrees_is_used_even_if_first_asked_while_tracing(gpu):
    chosen = []
    tf.function(lambda: chosen.append(choice.choose_kernel("auto")), autograph=False)()
    assert chosen[0].kernel == "fused"


@pytest.mark.parametrize(
    ("spoil", "place"),
    [
        (lambda y: y + 1e-3, "in the outputs"),
        (lambda y: y * np.nan, "by nan in the outputs"),
        (lambda y: 1.01 * y - tf.stop_gradient(0.01 * y), "in the gradient of"),
    ],
)
def test_a_gpu_that_differs_is_not_used(gpu, monkeypatch, caplog, spoil, place):
    fused = scan.fused_scan
    monkeypatch.setattr(scan, "fused_scan", lambda *args, **kwargs: spoil(fused(*args, **kwargs)))
    assert_gives_way(caplog, place)


def test_a_gpu_that_fails_is_not_used(gpu, monkeypatch, caplog):
    def fail(*args, **kwargs):
        raise tf.errors.InternalError(None, None, "CUDA failed:\nno kernel image")

    monkeypatch.setattr(scan, "fused_scan", fail)
    assert_gives_way(caplog, "fails on /CPU:0: CUDA failed: no kernel image")


@pytest.mark.parametrize(
    ("nvcc", "cause"), [("/nonexistent", "nvcc is not on the PATH"), ("false", "false failed")]
)
def test_a_gpu_without_cuda_code_is_not_used(monkeypatch, request, caplog, nvcc, cause):
    assert library.load().ops is not None
    request.getfixturevalue("empty_cache")
    monkeypatch.setattr(choice, "_gpus", lambda: ["/GPU:0"])
    monkeypatch.setenv("CXX", "true")
    monkeypatch.setenv("NVCC", nvcc)
    assert_gives_way(caplog, cause)
    assert "no CUDA code" in caplog.text


def test_without_a_compiler_the_twin_runs(empty_cache, monkeypatch, caplog):
    monkeypatch.setenv("CXX", "/nonexistent")
    assert_gives_way(caplog, "cannot run the compiler /nonexistent")
    layer = layers.GRU(3)
    assert layer.ops is choice.TWINS
    assert np.all(layer(tf.ones([2, 4, 5])).numpy() != 0)
    assert [path.suffix for path in empty_cache.iterdir() if path.suffix != ".lock"] == []


def test_a_damaged_library_is_not_used(compiled, caplog):
    assert_gives_way(caplog, build.library_name())


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_library_for_another_tensorflow_is_never_loaded(compiled, monkeypatch, tmp_path, device):
    monkeypatch.setattr(library, "__file__", str(tmp_path / "library.py"))
    with monkeypatch.context() as other:
        other.setattr(tf, "__version__", "2.0.0")
        cached = library.locate(device)
        installed = shutil.copy(cached, tmp_path)
        assert str(library.locate(device)) == installed
    assert library.locate(device).read_text() == tf.__version__
    assert compiled == [cached.name, build.library_name(device)]


def test_editing_a_source_renames_the_libraries_built_from_it(monkeypatch, tmp_path):
    monkeypatch.setattr(build, "SOURCE_ROOT", shutil.copytree(build.SOURCE_ROOT, tmp_path / "ops"))

    def renamed_by(source):
        before = {device: build.library_name(device) for device in ("cpu", "gpu")}
        with (build.SOURCE_ROOT / source).open("a") as file:
            file.write("\n")
        return {device for device, name in before.items() if build.library_name(device) != name}

    assert renamed_by("gates.inc") == {"cpu", "gpu"}
    assert renamed_by("cpu/scan_cpu.cc") == {"cpu"}
    assert renamed_by("cuda/nvcc.options") == {"gpu"}


def test_first_use_compiles_once_under_a_lock(empty_cache, monkeypatch):
    library_path = empty_cache / build.library_name()
    together = threading.Barrier(4, timeout=60)
    compiles = []

    def compile_library(target, device):
        compiles.append(target)
        with pytest.raises(filelock.Timeout):
            filelock.FileLock(library_path.with_suffix(".lock")).acquire(timeout=0.2)
        target.write_text("whole")
        assert not library_path.exists()

    def first_use(_):
        together.wait()
        return library.locate()

    monkeypatch.setattr(build, "compile_library", compile_library)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(first_use, range(4))) == {library_path}
    assert len(compiles) == 1
    assert library_path.read_text() == "whole"
