from dien_tf.models.embedded import Embedded, Summary
from dien_tf.models.skeleton import Model


class Base(Model):
    """The history is the sum of its embeddings."""

    head_activation = "prelu"

    def summarize(self, batch: Embedded, training: bool) -> Summary:
        return Summary([self.history_sum(batch)])
