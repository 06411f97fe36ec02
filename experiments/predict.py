"""Scores each row of a file.

python -m experiments.predict --run=runs/demo --input=rows.csv --out=scores.csv
"""

import dien_tf
from dien_tf.config import PredictOptions
from experiments import cli

if __name__ == "__main__":
    cli.main(dien_tf.predict, PredictOptions, required=["out"])
