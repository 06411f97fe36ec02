import tensorflow as tf

from dien_tf import layers
from dien_tf.core.ranges import Ranges
from dien_tf.models.attentive import AttentiveModel
from dien_tf.models.embedded import Embedded


class Din(AttentiveModel):
    """An attention-weighted sum of the embeddings (arXiv:1706.06978)."""

    def setup(self) -> None:
        self.attention = layers.Attention("din", kernel=self.kernel)

    def interests(self, batch: Embedded, training: bool) -> tf.Tensor:
        return batch.behaviours

    def pool(
        self, interests: tf.Tensor, attention: tf.Tensor, ranges: Ranges, training: bool
    ) -> tf.Tensor:
        return self.weighted_sum(interests, attention, ranges)
