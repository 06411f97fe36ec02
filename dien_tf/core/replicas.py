"""Sums and writes across the replicas of a distribution strategy. With one, they cost nothing."""

import tensorflow as tf


def count() -> int:
    """The number of replicas in the current strategy, over all workers."""
    return tf.distribute.get_strategy().num_replicas_in_sync


def total(value: tf.Tensor) -> tf.Tensor:
    """The differentiable sum over all replicas."""
    if count() == 1:
        return value
    return tf.distribute.get_replica_context().all_reduce("SUM", value)


def concatenated(value: tf.Tensor) -> tf.Tensor:
    """Every replica's rows, in replica order."""
    if count() == 1:
        return value
    return tf.distribute.get_replica_context().all_gather(value, axis=0)


def assign(variable: tf.Variable, value: tf.Tensor) -> None:
    """Writes this replica's copy. The copies stay equal: every replica has the same value."""
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)
