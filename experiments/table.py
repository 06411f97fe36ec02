"""Runs several models and seeds, and writes the paper's tables.

python -m experiments.table --dataset=electronics

The defaults below are those of the preset `paper`. Your own logs get `tuned`, which changes some.
"""

import dien_tf
from dien_tf.api import TABLE_OPTIONS
from experiments import cli

if __name__ == "__main__":
    cli.main(dien_tf.table, *TABLE_OPTIONS)
