"""Products of the candidate with the head's other inputs, which an MLP is slow to learn."""

import tensorflow as tf

from dien_tf.layers.arguments import candidate_rows
from dien_tf.layers.base import KernelLayer, Shape, register
from dien_tf.layers.mlp import Dense


@register
class Match(KernelLayer):
    """For each feature [C, any width], its elementwise and inner products with the candidates."""

    def build(self, features_shape: list[Shape], candidates_shape: Shape) -> None:
        width = candidates_shape[-1] or 0
        self.projections = {}
        for index, shape in enumerate(features_shape):
            if shape[-1] != width:
                self.projections[str(index)] = Dense(width, use_bias=False, **self.inherited)
                self.projections[str(index)].build(shape)

    def call(self, features: list[tf.Tensor], candidates: tf.Tensor) -> list[tf.Tensor]:
        candidates = candidate_rows(candidates)
        products = [
            self.projections.get(str(index), tf.identity)(feature) * candidates
            for index, feature in enumerate(features)
        ]
        return products + [tf.reduce_sum(product, axis=1, keepdims=True) for product in products]
