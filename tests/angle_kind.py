"""A whole kind of feature in one file, as a contributor would add it under `features/kinds/`."""

import numpy as np
import tensorflow as tf

from dien_tf.features import Encoded, Kind, cells


class Angle(Kind):
    """Degrees, as a point on the circle."""

    name = "angle"
    embedding_rows, number_count = 2, 2

    @classmethod
    def read(cls, feature, text):
        return cells.number(text, feature.name)

    def encode(self, values):
        is_given = self.is_given(values)[:, None]
        radians = values[:, None] * np.pi / 180
        point = tf.concat([tf.sin(radians), tf.cos(radians)], axis=1)
        return Encoded(tf.cast(is_given, tf.int32), tf.where(is_given, point, 0.0))
