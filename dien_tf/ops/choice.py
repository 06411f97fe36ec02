"""The one place that decides between the fused ops and their pure-TensorFlow twins."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import tensorflow as tf
from tensorflow.python.saved_model import save_context

from dien_tf.core import replicas
from dien_tf.errors import DienError, InvalidOption, check_choice
from dien_tf.ops import adam, auxiliary, dense, dice, library, lookup, pooling, scan, trial

KERNELS = ("auto", "fused", "tf")
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Ops:
    """The function to call for each op. The op's own module describes its arguments."""

    scan: Callable[..., tf.Tensor]
    dense: Callable[..., tf.Tensor]
    dice: Callable[..., tuple[tf.Tensor, tf.Tensor]]
    lookup: Callable[..., list[tf.Tensor]]
    dots: Callable[..., tf.Tensor]
    sums: Callable[..., tf.Tensor]
    softmax: Callable[..., tf.Tensor]
    auxiliary: Callable[..., tf.Tensor]
    adam: Callable[..., None]
    adam_rows: Callable[..., None]


def choose_ops(kernel: str, dtype: str = "float32") -> Ops:
    """The ops for a call made now, given the user's `kernel` option and the dtype of the math."""
    check_choice("kernel", kernel, KERNELS)
    if dtype == "float64":
        if kernel == "fused":
            raise InvalidOption("kernel='fused' computes in float32; use kernel='tf' for float64")
        return TWINS
    if choose_kernel(kernel).kernel == "tf":
        return TWINS
    # TensorFlow traces a model again as it writes a SavedModel. That trace gets the twins, so that
    # it loads without this package. A concrete function from before is saved as it is.
    if save_context.in_save_context():
        return TWINS
    if _gpus():
        return FUSED_ON_GPU
    return FUSED_ON_CPU


def _dice_on_cpu(
    inputs: tf.Tensor,
    alpha: tf.Tensor,
    moments: tf.Tensor,
    training: bool,
    momentum: float,
    real: tf.Tensor | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The fused op can neither leave padding out of its statistics nor sum them over replicas.

    Both depend on the call's arguments, so `choose_ops` cannot settle them beforehand.
    """
    if training and (real is not None or replicas.count() > 1):
        return dice.twin_dice(inputs, alpha, moments, training, momentum, real)
    return dice.fused_dice(inputs, alpha, moments, training, momentum)


TWINS = Ops(
    scan=scan.twin_scan,
    dense=dense.twin_dense,
    dice=dice.twin_dice,
    lookup=lookup.twin_lookup,
    dots=pooling.twin_dots,
    sums=pooling.twin_sums,
    softmax=pooling.twin_softmax,
    auxiliary=auxiliary.twin_auxiliary,
    adam=adam.twin_adam,
    adam_rows=adam.twin_adam_rows,
)
FUSED_ON_CPU = Ops(
    scan=scan.fused_scan,
    dense=dense.fused_dense,
    dice=_dice_on_cpu,
    lookup=lookup.fused_lookup,
    dots=pooling.fused_dots,
    sums=pooling.fused_sums,
    softmax=pooling.fused_softmax,
    auxiliary=auxiliary.fused_auxiliary,
    adam=adam.fused_adam,
    adam_rows=adam.fused_adam_rows,
)
# Only the scan has CUDA code. On a GPU the other ops run as their twins.
FUSED_ON_GPU = dataclasses.replace(TWINS, scan=scan.fused_scan)


class Choice(NamedTuple):
    kernel: str  # "fused" or "tf"
    reason: str


@functools.cache
def choose_kernel(requested: str) -> Choice:
    """Resolves "auto", and raises if "fused" was asked for and cannot run."""
    check_choice("kernel", requested, KERNELS)
    if requested == "tf":
        return Choice("tf", "as asked")
    obstacle = _obstacle()
    if obstacle is None:
        return Choice("fused", library.load().reason)
    if requested == "fused":
        raise DienError(f"the fused kernel cannot run: {obstacle}")
    _log.warning("Using the slower pure-TensorFlow kernel: %s", obstacle)
    return Choice("tf", obstacle)


@functools.cache
def _obstacle() -> str | None:
    """Why the fused ops cannot run in this process, or None if they can."""
    if library.load().ops is None:
        return library.load().reason
    if not _gpus():
        return None
    if library.load_gpu().ops is None:
        return f"the library has no CUDA code: {library.load_gpu().reason}"
    # A new thread is outside whatever trace, tape or strategy the caller is in.
    with ThreadPoolExecutor(1) as thread:
        for disagreement in thread.map(trial.disagreement, _gpus()):
            if disagreement:
                return disagreement
    return None


def _gpus() -> list[str]:
    return [f"/GPU:{index}" for index in range(len(tf.config.get_visible_devices("GPU")))]
