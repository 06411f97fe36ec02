import collections

import numpy as np
import pytest
import tensorflow as tf

import dien_tf
from dien_tf import layers
from dien_tf.errors import Interrupted
from dien_tf.training.checkpoint import Checkpoint
from dien_tf.training.smoothing import Smoothing
from tests.support import (
    SMALL_DATA,
    assert_close,
    examples,
    losses,
    random_batch,
    random_reviews,
    small_model,
    training_batches,
    without_negatives,
    write_amazon,
)


def epoch_rows(data):
    """For each of two epochs: its (history, candidate, label) rows, and its behaviours."""
    names = np.append("?", data.schema.kinds["item"].values)
    for batch in training_batches(data, batch_size=10**6, epochs=2, prefixes=True):
        seen, wanted = (
            names[ids[:, 0]] for ids in (batch.steps["item/ids"], batch.rows["item/ids"])
        )
        starts = batch.starts.numpy()
        spans = map(slice, starts, starts + batch.lengths.numpy())
        rows = zip(
            (tuple(seen[span]) for span in spans), wanted, batch.rows["label"].numpy(), strict=True
        )
        yield list(rows), len(seen)


def positives(rows):
    return collections.Counter((history, item) for history, item, label in rows if label)


def test_every_prefix_of_a_training_user_is_a_row_and_its_timeline_is_read_once(tmp_path):
    data = dien_tf.prepare(**write_amazon(tmp_path, random_reviews()))
    timelines = [
        (*row.history, row.item) for row in examples(data, "train").query("label == 1").itertuples()
    ]
    expected = collections.Counter(
        (line[:t], line[t]) for line in timelines for t in range(1, len(line))
    )
    (first, behaviours), (second, _) = epoch_rows(data)
    assert positives(first) == positives(second) == expected
    assert behaviours == sum(map(len, timelines))
    assert sorted(first) != sorted(second)
    for positive, negative in zip(first[::2], first[1::2], strict=True):
        assert positive[0] == negative[0] and positive[1] != negative[1]


def test_under_the_time_split_the_stored_histories_share_their_timeline(tmp_path):
    data = dien_tf.prepare(**write_amazon(tmp_path, random_reviews()), split="time")
    stored = examples(data, "train")[["history", "item", "label"]].to_numpy()
    (first, behaviours), (second, _) = epoch_rows(data)
    assert positives(first) == positives(second) == positives(stored)
    # A timeline is read again only where a piece ends in the middle of it.
    assert behaviours < 1.2 * data.manifest.total("train", "behaviours")
    assert sorted(first) != sorted(second)


@pytest.mark.parametrize("model", ["dien", "base", "din"])
def test_either_kernel_gives_the_same_loss(model):
    batch = random_batch() if model == "dien" else without_negatives(random_batch())
    fused, twin = (
        small_model(kernel, preset="tuned", model=model, units=5) for kernel in ("fused", "tf")
    )
    assert_close(losses(fused, batch).total, losses(twin, batch).total)


def test_the_average_forgets_the_initial_weights_and_decay_is_by_the_epoch():
    model = small_model(weight_decay=0.5, average_epochs=1.0)
    smoothing, table = Smoothing(model), model.embedding.table
    table.assign(tf.ones(table.shape))
    for epoch in (0.0, 1.0):
        smoothing.decay(1.0)
        smoothing.average(1.0, epoch)
    with smoothing.averaged():
        np.testing.assert_allclose(table.numpy(), (0.5 / np.e + 0.25) / (1 / np.e + 1), rtol=1e-6)
    np.testing.assert_allclose(table.numpy(), 0.25)


@pytest.mark.slow
def test_it_learns_resumes_and_exports(tmp_path, monkeypatch):
    options = SMALL_DATA | {"preset": "tuned", "epochs": 3}
    whole = dien_tf.run(**options, out=tmp_path / "whole")
    assert whole.metrics["test"]["auc"] > 0.65
    dien_tf.export(run=whole.folder, out=tmp_path / "export")

    def save_and_stop(checkpoint):
        monkeypatch.undo()
        checkpoint.save()
        raise Interrupted(2, checkpoint.position.step)

    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    with pytest.raises(Interrupted):
        dien_tf.run(**options, out=tmp_path / "resumed")
    assert dien_tf.run(**options, out=tmp_path / "resumed").predictions.equals(whole.predictions)


def test_the_hint_moves_the_light_network_and_not_the_booster():
    gradients = []
    for weight in (0.0, 5.0):
        light, booster = small_model(hint_weight=weight), small_model(units=9)
        with tf.GradientTape() as tape:
            total = losses(light, random_batch(), booster).total
        gradients.append(
            tape.gradient(total, [light.evolution.input_matrix, booster.evolution.input_matrix])
        )
    assert np.abs(gradients[0][0] - gradients[1][0]).max() > 1e-3
    assert_close(gradients[0][1], gradients[1][1], 0)


@pytest.mark.slow
def test_its_scores_keep_their_scale_and_a_refit_improves_them_on_later_rows(tmp_path):
    options = SMALL_DATA | {"preset": "tuned", "demo_users": 800, "demo_items": 200}
    later = examples(dien_tf.prepare(**options, test_start="2024-02-20"), "test")
    later["history"] = later["history"].map("|".join)
    later[["user", "item", "history", "label"]].to_csv(tmp_path / "later.csv", index=False)

    # Both runs end before the later rows start, so the refit has not trained on them.
    periods = {"test_start": "2024-02-01", "valid_start": "2024-01-26", "held_out_days": 19}
    on_later_rows = []
    for name, refit in [("plain", False), ("refitted", True)]:
        run = dien_tf.run(**options, **periods, refit=refit, out=tmp_path / name)
        assert run.metrics["test"]["calibration_error"] < 0.04
        scored = dien_tf.predict(
            run=run, input=tmp_path / "later.csv", out=tmp_path / f"{name}.csv"
        )
        on_later_rows.append(scored.metrics)
    plain, refitted = on_later_rows
    assert refitted["log_loss"] < plain["log_loss"]
    assert refitted["calibration_error"] < 0.04


def test_the_next_behaviour_is_never_its_own_negative():
    layer, interests = layers.AuxiliaryLoss("softmax"), tf.ones([2, 2])
    behaviours, negatives = tf.constant([[0.0, 1], [2, 3]]), tf.constant([[2.0, 3], [1, 0]])
    history = layers.Ranges.consecutive(tf.constant([2]))
    against_the_other = np.logaddexp(0, [1.0 - 5.0])
    assert_close(layer(interests, behaviours, negatives, ranges=history), against_the_other)
    # The same item with another category has another vector, and the same id.
    ids = tf.constant([4, 7]), tf.constant([7, 9])
    recategorised = tf.constant([[2.0, 8], [1, 0]])
    found = layer(interests, behaviours, recategorised, ranges=history, ids=ids)
    assert_close(found, against_the_other)


def test_each_click_pays_the_auxiliary_loss_for_one_step():
    batch = random_batch(lengths=(3, 0, 7, 1, 4))
    batch.rows["label"] = tf.constant([0.0, 0, 1, 0, 0, 1, 0, 0, 1, 1])
    model = small_model(auxiliary_histories="clicked")
    embedded, summary = model.embed(batch), model.forward(batch)[1]
    # The third history's last two steps, and the fifth's last three.
    paid = layers.Ranges(tf.constant([8, 12]), tf.constant([2, 3]))
    third, fifth = model.auxiliary(
        summary.interests, embedded.items, embedded.negatives, ranges=paid
    )
    assert_close(summary.auxiliary_losses, np.float32([0, 0, third, 0, fifth]))
