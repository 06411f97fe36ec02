import tensorflow as tf

from dien_tf import layers
from dien_tf.models.base import Base
from dien_tf.models.embedded import Embedded, Summary


class WideDeep(Base):
    """Beside the head, a linear part on the candidate, the sum and their product."""

    def setup(self) -> None:
        self.wide = layers.MLP([], self.head_activation, kernel=self.kernel)

    def summarize(self, batch: Embedded, training: bool) -> Summary:
        total, product = self.sum_features(batch)
        return Summary([total], self.wide(tf.concat([batch.candidates, total, product], axis=1)))
