import keras
import numpy as np
import pytest
import tensorflow as tf

from dien_tf.models import MODELS
from tests import plain_dien
from tests.support import (
    assert_close,
    for_model,
    losses,
    random_batch,
    small_model,
    without_negatives,
)

EVERY_MODEL = pytest.mark.parametrize(
    "options",
    [{"model": name, "preset": preset} for name in MODELS for preset in ("paper", "released")],
    ids=lambda options: "-".join(options.values()),
)


def loss_and_gradients(model, loss_function):
    with tf.GradientTape() as tape:
        loss = loss_function()
    return [loss, *tape.gradient(loss, model.trainable_weights)]


def test_packed_dien_matches_one_row_at_a_time_in_float64(kernel):
    model, batch = small_model(kernel), random_batch()
    packed = loss_and_gradients(model, lambda: losses(model, batch).total)
    plain = loss_and_gradients(model, lambda: plain_dien.loss(plain_dien.weights_of(model), batch))
    for actual, expected in zip(packed, plain, strict=True):
        assert_close(actual, expected)


@EVERY_MODEL
def test_every_weight_gets_the_same_gradient_from_either_kernel(options):
    results = []
    for model in (small_model(kernel, **options) for kernel in ("fused", "tf")):
        batch = for_model(model, random_batch())
        results.append(loss_and_gradients(model, lambda m=model, b=batch: losses(m, b).total))
    names = ["loss", *(weight.path for weight in model.trainable_weights)]
    of_attention = []
    for name, fused, twin in zip(names, *results, strict=True):
        if "attention" in name:
            of_attention.append(np.stack([np.ravel(fused), np.ravel(twin)]))
        else:
            assert_close(fused, twin)
    if of_attention:
        # A softmax's gradients sum to zero, so a bias below it gets little more than rounding
        # error. The attention's weights are therefore judged together, on one scale.
        assert_close(*np.concatenate(of_attention, axis=1))
    unmoved = [
        weight.path
        for weight, gradient in zip(model.trainable_weights, results[0][1:], strict=True)
        if np.abs(tf.convert_to_tensor(gradient)).max() < 1e-7
    ]
    # A softmax ignores its scores' bias, and AGRU's unused gate shares a weight with the others.
    assert all("attention" in path and path.endswith("bias") for path in unmoved), unmoved
    assert len(unmoved) <= 1


@EVERY_MODEL
def test_a_row_scores_the_same_alone_and_in_any_order(options):
    model, batch = small_model(**options), without_negatives(random_batch())
    together = model(batch).numpy()
    assert np.isfinite(together).all() and len(set(together)) > 5

    for row in range(len(together)):
        first, length = batch.starts[row], batch.lengths[row : row + 1]
        alone = batch._replace(
            steps={"item/ids": batch.steps["item/ids"][first : first + length[0]]},
            history_lengths=length,
            rows={"item/ids": batch.rows["item/ids"][row : row + 1]},
            starts=0 * length,
            lengths=length,
        )
        assert_close(model(alone), together[row : row + 1], 1e-6)

    swap = np.arange(len(together)) ^ 1
    swapped = batch._replace(rows={"item/ids": tf.gather(batch.rows["item/ids"], swap)})
    assert_close(model(swapped), together[swap], 1e-6)


@pytest.mark.parametrize("lengths", [(0, 0), (1, 1)])
def test_the_shortest_histories_train(kernel, lengths):
    model, batch = small_model(kernel), random_batch(lengths)
    for value in loss_and_gradients(model, lambda: losses(model, batch).total):
        assert np.isfinite(tf.convert_to_tensor(value)).all()
    assert losses(model, batch).auxiliary == 0


def test_a_model_is_a_keras_model_that_predicts_and_fits():
    model, batch = small_model(model="augru"), without_negatives(random_batch())
    inputs, labels = batch.without_labels(), batch.rows["label"]
    assert_close(model.predict(tf.data.Dataset.from_tensors((inputs,)), verbose=0), model(inputs))
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
    rows = tf.data.Dataset.from_tensors((inputs, labels))
    found = model.fit(rows, epochs=10, verbose=0).history["loss"]
    assert found[-1] < 0.9 * found[0]
