"""Prepares a data set if need be, trains a model, and scores the test rows.

python -m experiments.run --dataset=electronics

The defaults below are those of the preset `paper`. Your own logs get `tuned`, which changes some.
"""

import dien_tf
from dien_tf.api import RUN_OPTIONS
from experiments import cli

if __name__ == "__main__":
    cli.main(dien_tf.run, *RUN_OPTIONS)
