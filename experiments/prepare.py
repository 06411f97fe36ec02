"""Turns raw files into TFRecord shards, and shows what they hold.

python -m experiments.prepare --dataset=electronics
"""

import dien_tf
from dien_tf.api import PREPARE_OPTIONS
from experiments import cli

if __name__ == "__main__":
    cli.main(lambda **flags: dien_tf.describe(dien_tf.prepare(**flags)), *PREPARE_OPTIONS)
