from dien_tf.models.base import Base
from dien_tf.models.embedded import Embedded, Summary


class Pnn(Base):
    """The head also gets the product of the candidate and the sum."""

    def summarize(self, batch: Embedded, training: bool) -> Summary:
        return Summary(self.sum_features(batch))
