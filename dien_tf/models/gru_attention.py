import tensorflow as tf

from dien_tf import layers
from dien_tf.core.ranges import Ranges
from dien_tf.models.attentive import AttentiveModel
from dien_tf.models.embedded import Embedded


class GruAttention(AttentiveModel):
    """Two GRUs, then an attention-weighted sum."""

    def setup(self) -> None:
        super().setup()
        self.second = self.recurrent(layers.GRU, return_sequences=True)

    def interests(self, batch: Embedded, training: bool) -> tf.Tensor:
        first = super().interests(batch, training)
        return self.second(first, ranges=batch.histories, training=training)

    def pool(
        self, interests: tf.Tensor, attention: tf.Tensor, ranges: Ranges, training: bool
    ) -> tf.Tensor:
        return self.weighted_sum(interests, attention, ranges)
