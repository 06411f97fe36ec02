"""The devices and workers that train together."""

import functools
import json
import os
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.config import Execution
from dien_tf.errors import DienError


class Share(NamedTuple):
    """A worker reads every `workers`-th shard, and yields each step as `replicas` batches."""

    worker: int = 0
    workers: int = 1
    replicas: int = 1


class Cluster:
    """Create it before anything else uses TensorFlow, which fixes its devices when it starts."""

    def __init__(self, execution: Execution) -> None:
        self.strategy = _strategy(execution)
        replicas = len(self.strategy.extended.worker_devices) if self.distributed else 1
        workers = self.strategy.num_replicas_in_sync // replicas
        worker = _worker_index(self.strategy) if workers > 1 else 0
        self.share = Share(worker, workers, replicas)
        # Only the chief touches the run folder, so workers need no shared disk.
        self.is_chief = self.share.worker == 0
        self._sum = tf.function(self._sum_over_workers, autograph=False, reduce_retracing=True)

    @property
    def distributed(self) -> bool:
        return self.strategy.num_replicas_in_sync > 1

    def __str__(self) -> str:
        if not self.distributed:
            return "one device"
        return f"{self.share.workers} worker(s) of {self.share.replicas} replica(s)"

    def by_replica(self, values: list[Any]) -> Any:
        """Gives each of this worker's replicas one of `values`."""
        if not self.distributed:
            return values[0]
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: values[context.replica_id_in_sync_group % len(values)]
        )

    def sum(self, values: NDArray[Any]) -> NDArray[Any]:
        """Adds the workers' arrays. Every worker must call it."""
        if self.share.workers == 1:
            return values
        wide = values if values.dtype == np.float32 else values.astype(np.float64)
        total = self._sum(tf.constant(wide.ravel())).numpy()
        return total.reshape(values.shape).astype(values.dtype)

    def from_chief(self, values: NDArray[Any]) -> NDArray[Any]:
        """The chief's array, on every worker. Every worker must call it with the same shape."""
        return self.sum(values if self.is_chief else np.zeros_like(values))

    def text_from_chief(self, text: str) -> str:
        own = np.frombuffer(text.encode(), np.uint8)
        size = int(self.from_chief(np.array(len(own))))
        if size == 0:
            return ""
        return self.from_chief(np.resize(own, size)).tobytes().decode()

    def _sum_over_workers(self, values: tf.Tensor) -> tf.Tensor:
        # A worker must count once, so all but one of its replicas add zeros.
        zeros = [tf.zeros_like(values)] * (self.share.replicas - 1)
        shares = self.by_replica([values, *zeros])
        return self.strategy.reduce("SUM", self.strategy.run(tf.identity, (shares,)), axis=None)


def _strategy(execution: Execution) -> tf.distribute.Strategy:
    name = execution.strategy
    if name == "multi_worker" or (name == "auto" and "TF_CONFIG" in os.environ):
        return _multi_worker(os.environ.get("TF_CONFIG", ""))
    if name == "single":
        if execution.cpu_replicas > 1:
            raise DienError("--cpu_replicas needs --strategy=auto or mirrored")
        return tf.distribute.get_strategy()
    if execution.cpu_replicas > 1:
        return _mirrored(_cpu_devices(execution.cpu_replicas))
    gpus = tuple(device.name for device in tf.config.list_logical_devices("GPU"))
    # Mirroring one device would only add overhead.
    return _mirrored(gpus) if len(gpus) > 1 else tf.distribute.get_strategy()


@functools.cache
def _mirrored(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    on_cpu = "CPU" in devices[0]
    return tf.distribute.MirroredStrategy(
        devices, tf.distribute.ReductionToOneDevice() if on_cpu else None
    )


def _cpu_devices(count: int) -> tuple[str, ...]:
    try:
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0],
            [tf.config.LogicalDeviceConfiguration()] * count,
        )
    except RuntimeError as error:
        if (found := len(tf.config.list_logical_devices("CPU"))) < count:
            raise DienError(
                f"cpu_replicas={count} needs a new process: TensorFlow has started with {found}"
            ) from error
    return tuple(device.name for device in tf.config.list_logical_devices("CPU")[:count])


@functools.cache
def _multi_worker(tf_config: str) -> tf.distribute.Strategy:
    try:
        config = json.loads(tf_config)
        task = config["task"]
        # Looking up the task's address raises if the cluster has no such task.
        config["cluster"][task["type"]][task["index"]]
        if not set(config["cluster"]) <= {"chief", "worker"}:
            raise ValueError("only chief and worker tasks can train")
    except (ValueError, LookupError, TypeError) as error:
        raise DienError(f"TF_CONFIG must name a cluster and a task in it ({error!r})") from error
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError as error:
        raise DienError(f"workers must start before TensorFlow is used ({error})") from error


def _worker_index(strategy: tf.distribute.Strategy) -> int:
    task = strategy.cluster_resolver
    follows_a_chief = task.task_type == "worker" and "chief" in task.cluster_spec().jobs
    return task.task_id + 1 if follows_a_chief else task.task_id
