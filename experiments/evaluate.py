"""Scores a raw log with a finished run.

python -m experiments.evaluate --run=runs/today --dataset=tomorrow.csv
"""

import dien_tf
from dien_tf.config import EvaluateOptions
from experiments import cli

if __name__ == "__main__":
    cli.main(dien_tf.evaluate, EvaluateOptions)
