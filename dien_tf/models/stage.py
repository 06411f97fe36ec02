"""A step on the way from a model's own features to the head."""

import tensorflow as tf

from dien_tf.layers.base import KernelLayer
from dien_tf.models.embedded import Embedded, Summary

Inputs = list[tf.Tensor]


class Stage(KernelLayer):
    """Takes the head's inputs so far, all [C, any width], and returns a longer list."""

    def __init__(self, kernel: str) -> None:
        super().__init__(kernel)
        self.built = True

    def extend(self, inputs: Inputs, batch: Embedded, summary: Summary) -> Inputs:
        raise NotImplementedError
