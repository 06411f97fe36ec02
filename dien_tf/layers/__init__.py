"""DIEN's parts as Keras layers."""

from dien_tf.core.ranges import Ranges
from dien_tf.layers.attention import Attention
from dien_tf.layers.auxiliary import AuxiliaryLoss
from dien_tf.layers.dice import Dice
from dien_tf.layers.embedding import FieldEmbedding
from dien_tf.layers.mlp import MLP
from dien_tf.layers.recurrent import AGRU, AUGRU, GRU

__all__ = [
    "AGRU",
    "AUGRU",
    "GRU",
    "MLP",
    "Attention",
    "AuxiliaryLoss",
    "Dice",
    "FieldEmbedding",
    "Ranges",
]
