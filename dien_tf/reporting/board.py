"""A run's TensorBoard logs."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from tensorboard.plugins import projector
from tensorboard.plugins.hparams import api as hparams
from tensorboard.plugins.image import metadata as image_metadata

from dien_tf.evaluation.results import Results
from dien_tf.features.kind import UNKNOWN
from dien_tf.models import Model
from dien_tf.reporting import figures

_PROJECTED_ITEMS = 5000


class Board:
    """With no folder, as on any worker but the chief, it writes nothing."""

    def __init__(self, folder: Path | None, profile: bool = False) -> None:
        self.folder = folder
        self._wants_profile = profile and folder is not None
        if folder:
            self.writer = tf.summary.create_file_writer(str(folder), max_queue=1000)
        else:
            self.writer = tf.summary.create_noop_writer()

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        with self.writer.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(name, value)

    @contextlib.contextmanager
    def profiling_once(self) -> Iterator[None]:
        """Profiles the block the first time, if a profile was asked for."""
        if not self._wants_profile:
            yield
            return
        self._wants_profile = False
        with tf.profiler.experimental.Profile(str(self.folder)):
            yield

    def results(self, results: Results, options: dict[str, Any]) -> None:
        """The test's metrics, and the options for the HParams dashboard."""
        test = results.test
        scalars = {"test/auc": test.auc, "test/gauc": test.gauc, "test/log_loss": test.log_loss}
        if results.ranking:
            names = ("auc", "ndcg_at_5", "ndcg_at_10", "mrr")
            scalars |= {f"test_by_request/{n}": getattr(results.ranking, n) for n in names}
        if results.frozen:
            scalars |= {
                f"test_frozen/{name}": value for name, value in vars(results.frozen).items()
            }
        scalars |= {f"importance/{name}": lost for name, lost in results.importance.items()}
        self.scalars(scalars, results.steps)
        numbers_and_text = {
            name: value if isinstance(value, int | float) else str(value)
            for name, value in options.items()
            if value is not None
        }
        with self.writer.as_default(results.steps):
            hparams.hparams(numbers_and_text)

    def figures(self, rows: pd.DataFrame, step: int) -> None:
        width = height = b"0"  # the dashboard reads the real size from the PNG
        with self.writer.as_default(step):
            for name, figure in figures.of_test_rows(rows).items():
                about = image_metadata.create_summary_metadata(name, "").SerializeToString()
                image = tf.constant([width, height, figures.png(figure)])
                tf.summary.write(f"test/{name}", image, metadata=about)

    def embeddings(self, model: Model) -> None:
        """The most popular items, for the projector."""
        assert self.folder
        schema = model.schema
        items = schema.items.dropna(subset="item").nlargest(_PROJECTED_ITEMS, "behaviours")
        encoded = schema.encode(items, "item")
        is_known = encoded["item/ids"].numpy()[:, 0] != UNKNOWN
        (of_all,) = model.embedder.vectors([("item", encoded)], model.embedding)
        vectors = of_all.numpy()[is_known]
        of_many_numbers = [name for name, kind in schema.kinds.items() if kind.shape]
        items = items[is_known].drop(columns=of_many_numbers, errors="ignore")
        np.savetxt(self.folder / "vectors.tsv", vectors, "%.5g", "\t")
        # The projector knows no quoting.
        cells = items.astype("string").fillna("").replace(r"\s", " ", regex=True)
        lines = ["\t".join(row) + "\n" for row in [list(cells), *cells.to_numpy()]]
        (self.folder / "items.tsv").write_text("".join(lines), encoding="utf-8")
        config = projector.ProjectorConfig()
        config.embeddings.add(
            tensor_name="items",
            tensor_path="vectors.tsv",
            tensor_shape=vectors.shape,
            metadata_path="items.tsv",
        )
        projector.visualize_embeddings(str(self.folder), config)

    def flush(self) -> None:
        self.writer.flush()

    def close(self) -> None:
        self.writer.close()
