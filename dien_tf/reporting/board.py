"""A run's TensorBoard logs."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray
from tensorboard.plugins import projector
from tensorboard.plugins.hparams import api as hparams
from tensorboard.plugins.image import metadata as image_metadata

from dien_tf.data.store.manifest import Prepared
from dien_tf.features.fields import UNKNOWN
from dien_tf.models import Model
from dien_tf.reporting import figures

_PROJECTED_ITEMS = 5000


class Board:
    """With no folder, as on any worker but the chief, it writes nothing."""

    def __init__(self, folder: Path | None, profile: bool = False) -> None:
        self.folder, self._wants_profile = folder, profile and folder is not None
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
        wanted, self._wants_profile = self._wants_profile, False
        with (
            tf.profiler.experimental.Profile(str(self.folder))
            if wanted
            else contextlib.nullcontext()
        ):
            yield

    def results(self, results: dict[str, Any], options: dict[str, Any]) -> None:
        """The test's metrics, and the options for the HParams dashboard."""
        step = results["steps"]
        self.scalars({f"test/{n}": results["test"][n] for n in ("auc", "gauc", "log_loss")}, step)
        with self.writer.as_default(step):
            plain = {
                n: v if isinstance(v, int | float) else str(v)
                for n, v in options.items()
                if v is not None
            }
            hparams.hparams(plain)

    def figures(self, rows: pd.DataFrame, step: int) -> None:
        with self.writer.as_default(step):
            for name, figure in figures.of_test_rows(rows).items():
                about = image_metadata.create_summary_metadata(name, "").SerializeToString()
                image = [
                    b"0",
                    b"0",
                    figures.png(figure),
                ]  # the dashboard reads the size from the PNG
                tf.summary.write(f"test/{name}", tf.constant(image), metadata=about)

    def embeddings(self, model: Model, data: Prepared) -> None:
        """The most popular items, for the projector."""
        assert self.folder
        fields = data.manifest.item_fields
        items = data.items.dropna(subset="item").nlargest(_PROJECTED_ITEMS, "behaviours")
        ids = data.encode(items, fields)
        items, ids = items[ids[:, 0] != UNKNOWN], ids[ids[:, 0] != UNKNOWN]
        vectors: NDArray[np.float32] = model.embedding([tf.constant(ids)], first_fields=[0])[
            0
        ].numpy()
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
