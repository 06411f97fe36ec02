import tensorflow as tf

from dien_tf import layers
from dien_tf.core.ranges import Ranges, take
from dien_tf.models.attentive import AttentiveModel


class Aigru(AttentiveModel):
    """Attention scales the second GRU's inputs."""

    def setup(self) -> None:
        super().setup()
        self.evolution = self.recurrent(layers.GRU)

    def pool(
        self, interests: tf.Tensor, attention: tf.Tensor, ranges: Ranges, training: bool
    ) -> tf.Tensor:
        scaled = take(interests, ranges.rows) * attention[:, None]
        return self.evolution(scaled, ranges=Ranges.consecutive(ranges.lengths), training=training)
