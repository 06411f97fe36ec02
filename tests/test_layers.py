import json
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

import dien_tf
from dien_tf import layers
from dien_tf.ops.choice import TWINS
from tests.support import ROOT, assert_close, python

MASKS = np.array(
    [[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [0, 0, 0, 1, 1], [1, 0, 1, 0, 1], [0, 0, 0, 0, 0]], bool
)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("return_sequences", [False, True])
@pytest.mark.parametrize("reset_after", [False, True])
def test_gru_matches_keras(kernel, reset_after, return_sequences, masked):
    options = {"reset_after": reset_after, "return_sequences": return_sequences}
    inputs, results = tf.constant(normal(5, 5, 3)), []
    for layer in (layers.GRU(7, kernel=kernel, **options), keras.layers.GRU(7, **options)):
        layer.build(inputs.shape)
        layer.set_weights([0.5 * normal(*weight.shape) for weight in layer.weights])
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = layer(inputs, mask=tf.constant(MASKS) if masked else None)
            loss = tf.reduce_sum(outputs * normal(*outputs.shape))
        results.append([outputs, *tape.gradient(loss, [inputs, *layer.trainable_weights])])
    for ours, theirs in zip(*results, strict=True):
        assert_close(ours, theirs)


def users_model(kernel, cell=layers.AUGRU):
    history, candidate = keras.Input((None,), dtype="int32"), keras.Input((), dtype="int32")
    embedding = keras.layers.Embedding(9, 6, mask_zero=True)
    interests = layers.GRU(6, return_sequences=True, kernel=kernel)(embedding(history))
    attention = layers.Attention(kernel=kernel)(interests, embedding(candidate))
    state = cell(6, kernel=kernel)(interests, attention)
    hidden = layers.Dice(kernel=kernel)(keras.layers.Dense(8)(state))
    return keras.Model([history, candidate], keras.layers.Dense(1, dtype="float32")(hidden))


@pytest.mark.parametrize("cell", [layers.AGRU, layers.AUGRU])
def test_padding_may_be_anywhere(kernel, cell):
    model = users_model(kernel, cell)
    padded = np.array([[3, 4, 5, 0, 0], [0, 0, 3, 4, 5], [3, 0, 4, 0, 5], [5, 4, 3, 0, 0]])
    scores = model([padded, np.full(4, 2)]).numpy()
    unpadded = np.array([[3, 4, 5], [3, 4, 5], [3, 4, 5], [5, 4, 3]])
    assert_close(scores, model([unpadded, np.full(4, 2)]), 1e-7)
    assert abs(scores[3] - scores[0]) > 1e-6


@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
def test_fit_save_and_load(kernel, policy, tmp_path):
    history = np.random.default_rng(0).integers(0, 9, (256, 4))
    inputs, labels = [history, np.ones(256, int)], (history == 3).any(axis=1).astype("float32")
    keras.utils.set_random_seed(0)
    keras.mixed_precision.set_global_policy(policy)
    try:
        model = users_model(kernel)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    model.compile(keras.optimizers.Adam(0.03), keras.losses.BinaryCrossentropy(from_logits=True))
    losses = model.fit(*[inputs, labels], epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    np.testing.assert_array_equal(loaded(inputs), model(inputs))


def test_zero_attention_holds_the_paper_gate_and_frees_the_released_one(kernel):
    inputs, zeros = normal(2, 4, 3), np.zeros((2, 4), "float32")
    gru, released = layers.GRU(5, kernel=kernel), layers.AUGRU(5, gate="released", kernel=kernel)
    expected = gru(inputs)
    released.build(inputs.shape)
    released.set_weights(gru.get_weights())
    assert_close(released(inputs, zeros), expected)
    assert not layers.AUGRU(5, kernel=kernel)(inputs, zeros).numpy().any()


@pytest.mark.parametrize("score", ["bilinear", "mlp", "din"])
def test_attention_sums_to_one_over_the_real_steps(kernel, score):
    weights = layers.Attention(score, kernel=kernel)(normal(5, 5, 4), normal(5, 4), mask=MASKS)
    assert_close(tf.reduce_sum(weights, axis=1), np.float32([1, 1, 1, 1, 0]))
    assert ((weights.numpy() > 0) == MASKS).all()


def test_auxiliary_loss_pairs_each_interest_with_the_next_real_step(kernel):
    h, e, negatives = normal(3, 5, 5, 4)
    expected = [
        np.logaddexp(0, -(h[i, real][:-1] * e[i, real][1:]).sum(1)).sum()
        + np.logaddexp(0, (h[i, real][:-1] * negatives[i, real][1:]).sum(1)).sum()
        for i, real in enumerate(MASKS)
    ]
    assert_close(layers.AuxiliaryLoss(kernel=kernel)(h, e, negatives, mask=MASKS), expected)


def test_dice_infers_with_the_statistics_it_trained_on(kernel):
    dice, rows = layers.Dice(kernel=kernel), 3 + 0.01 * normal(64, 5)
    trained = dice(rows, training=True)
    assert_close(dice(rows[:1]), trained[:1], 1e-4)


@pytest.mark.parametrize("propagated", [False, True])
def test_padding_stays_out_of_dices_statistics(kernel, propagated):
    steps = tf.constant(np.where(MASKS[..., None], 3 + normal(5, 5, 4), np.float32(99)))
    results = []
    for padded in (True, False):
        dice = layers.Dice(kernel=kernel)
        with tf.GradientTape() as tape:
            tape.watch(steps)
            if not padded:
                outputs = dice(steps[MASKS], training=True)
            elif propagated:
                outputs = dice(keras.layers.Masking(99)(steps), training=True)[MASKS]
            else:
                outputs = dice(steps, mask=MASKS, training=True)[MASKS]
            loss = tf.reduce_sum(outputs * normal(*outputs.shape))
        results.append([outputs, dice.moments, *tape.gradient(loss, [steps, dice.alpha])])
    for with_padding, without in zip(*results, strict=True):
        assert_close(with_padding, without)


def test_dice_learns_nothing_from_a_batch_of_padding(kernel):
    dice = layers.Dice(kernel=kernel)
    dice(3 + normal(5, 5, 4), training=True)
    before = dice.moments.numpy()
    outputs = dice(normal(5, 5, 4), mask=np.zeros((5, 5), bool), training=True)
    assert np.isfinite(outputs).all()
    np.testing.assert_array_equal(dice.moments, before)


@pytest.mark.parametrize("training", [False, True])
def test_dice_passes_the_mask_on(kernel, training):
    model = keras.Sequential(
        [
            keras.layers.Embedding(9, 6, mask_zero=True),
            layers.Dice(kernel=kernel),
            layers.GRU(4, kernel=kernel),
        ]
    )
    padded = model(np.array([[3, 0, 4, 0, 0]]), training=training)
    assert_close(padded, model(np.array([[3, 4]]), training=training), 1e-6)


def test_masked_rows_stay_out_of_an_mlps_statistics(kernel):
    mlp, rows, real = layers.MLP([4, 3], "dice", kernel=kernel), normal(25, 4), MASKS.ravel()
    assert_close(mlp(rows, mask=real, training=True)[real], mlp(rows[real], training=True))


def model_of_every_layer(kernel):
    history, candidate = keras.Input((None,), dtype="int32"), keras.Input((1,), dtype="int32")
    embedding = keras.layers.Embedding(9, 6, mask_zero=True)
    steps, candidates = layers.Dice(kernel=kernel)(embedding(history)), embedding(candidate)
    interests = layers.GRU(np.int64(6), return_sequences=True, kernel=kernel)(steps)
    attention = layers.Attention(kernel=kernel)(interests, candidates)
    state = layers.AUGRU(5, kernel=kernel)(interests, attention)
    logits = layers.MLP(np.array([4]), "dice", kernel=kernel)(state)
    auxiliary = layers.AuxiliaryLoss(kernel=kernel)(interests, steps, -steps)
    return keras.Model([history, candidate], logits + auxiliary)


PRINT_THE_SCORES = """
inputs = [tf.constant(part) for part in json.loads(sys.argv[2])]
print(score(inputs).numpy().tolist())
"""
LOAD_AN_EXPORT = """
import json, sys
sys.modules["dien_tf"] = None
import tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
score = model.serve
"""
IDS = [[[3, 4, 5, 0], [0, 2, 0, 7], [0, 0, 0, 0]], [[1], [2], [3]]]


@pytest.fixture(scope="module")
def fitted():
    """A model that has run on the fused ops, and its scores for IDS."""
    model, inputs = model_of_every_layer("auto"), [np.int32(part) for part in IDS]
    model.compile("sgd", "mse")
    model.fit(inputs, np.ones(3), verbose=0)
    return model, model.predict(inputs, verbose=0)


def test_a_keras_export_needs_only_tensorflow(fitted, tmp_path):
    model, expected = fitted
    model.export(tmp_path, verbose=False)
    printed = python(LOAD_AN_EXPORT + PRINT_THE_SCORES, tmp_path, json.dumps(IDS))
    assert_close(np.float32(json.loads(printed)), expected)
    afterwards = tf.function(model).get_concrete_function([tf.constant(part) for part in IDS])
    assert "DienScan" in {op.type for op in afterwards.graph.get_operations()}


def test_a_keras_file_loads_in_a_new_process_as_the_manual_says(fitted, tmp_path):
    model, expected = fitted
    model.save(tmp_path / "dien.keras")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL)
    (loading,) = [block for block in blocks if "load_model" in block]
    code = f"{loading}\nimport json, sys, tensorflow as tf\nscore = model{PRINT_THE_SCORES}"
    printed = python(code, "", json.dumps(IDS), cwd=tmp_path, PYTHONPATH=str(ROOT))
    assert_close(np.float32(json.loads(printed)), expected)


@pytest.mark.parametrize("score", ["bilinear", "mlp", "din"])
def test_a_candidate_may_be_a_sequence_of_one(kernel, score):
    attention, steps = layers.Attention(score, kernel=kernel), normal(5, 5, 4)
    candidates = normal(5, 4)
    assert_close(attention(steps, candidates[:, None]), attention(steps, candidates), 0)


@pytest.mark.parametrize(
    ("layer", "plain"),
    [
        (layers.GRU, {"units": 3, "reset_after": False, "gate_bias": 0.5}),
        (layers.AUGRU, {"units": 3, "return_sequences": True}),
        (layers.Dice, {"momentum": 0.5}),
        (layers.MLP, {"widths": [4, 2], "activation": "dice"}),
        (layers.FieldEmbedding, {"sizes": [4, 2], "width": 3}),
    ],
)
def test_numpy_values_make_the_same_config(layer, plain):
    given = {name: np.array(value)[()] for name, value in plain.items()}
    config = json.loads(json.dumps(layer(**given).get_config()))
    assert {name: config[name] for name in plain} == plain
    assert json.dumps(layer.from_config(config).get_config()) == json.dumps(config)


@pytest.mark.parametrize("cell", [layers.GRU, layers.AGRU, layers.AUGRU])
def test_the_positional_order_and_keras_defaults_are_accepted(cell):
    layer = cell(3, False, True, "tf", activation="tanh", dropout=0, use_bias=True)
    assert (layer.reset_after, layer.return_sequences, layer.ops) == (False, True, TWINS)


@pytest.mark.parametrize("cell", [layers.GRU, layers.AGRU, layers.AUGRU])
def test_what_only_keras_gru_has_is_refused_by_name(cell):
    lacking = {
        "activation": "relu",
        "recurrent_activation": "hard_sigmoid",
        "use_bias": False,
        "kernel_initializer": "zeros",
        "kernel_regularizer": keras.regularizers.L2(),
        "bias_constraint": "non_neg",
        "dropout": 0.1,
        "recurrent_dropout": 0.1,
        "return_state": True,
        "go_backwards": True,
        "stateful": True,
    }
    for name, value in lacking.items():
        with pytest.raises(dien_tf.DienError, match=f"does not support {name}="):
            cell(3, **{name: value})


@pytest.mark.parametrize("make", [lambda *shape: normal(2, *shape), lambda *s: keras.Input(s)])
def test_an_initial_state_is_refused_even_if_it_is_shaped_like_a_mask(make):
    steps, attention, state = make(3, 4), make(3), make(3)
    for layer, inputs in [(layers.GRU(3), [steps]), (layers.AUGRU(3), [steps, attention])]:
        with pytest.raises(dien_tf.DienError, match="does not support initial_state"):
            layer(*inputs, state)
        with pytest.raises(dien_tf.DienError, match="does not support initial_state"):
            layer(*inputs, initial_state=state)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: layers.GRU(0), "units .* 0"),
        (lambda: layers.GRU(True), "units .* True"),
        (lambda: layers.GRU(3, "relu"), "reset_after .* 'relu'"),
        (lambda: layers.AUGRU(3, True, "sigmoid"), "return_sequences .* 'sigmoid'"),
        (lambda: layers.GRU(3, gate_bias="ones"), "gate_bias .* 'ones'"),
        (lambda: layers.AUGRU(4, gate="other"), "gate .* 'other'"),
        (lambda: layers.AGRU(4, kernel="cuda"), "kernel .* 'cuda'"),
        (lambda: layers.Attention("dot"), "score .* 'dot'"),
        (lambda: layers.Dice("tf"), "momentum .* 'tf'"),
        (lambda: layers.Dice(1), "momentum .* 1"),
        (lambda: layers.MLP([8, 0], "dice"), "widths .* 0"),
        (lambda: layers.MLP(8, "dice"), "widths .* 8"),
        (lambda: layers.FieldEmbedding([4, 2.5], 3), "sizes .* 2.5"),
        (lambda: layers.FieldEmbedding([4], 0), "width .* 0"),
    ],
)
def test_the_bad_value_is_in_the_message(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_attention_of_another_shape_is_refused(kernel):
    with pytest.raises(tf.errors.InvalidArgumentError, match="attention must be"):
        layers.AUGRU(4, kernel=kernel)(normal(2, 3, 4), normal(3, 2))


@pytest.mark.parametrize(
    ("layer", "shapes", "message"),
    [
        (layers.Attention, [(2, 3, 4), (2, 5, 4)], "candidates must be"),
        (layers.Attention, [(2, 3, 4), (3, 4)], "one candidate for each"),
        (layers.Attention, [(2, 4), (2, 4)], "inputs must be"),
        (layers.AuxiliaryLoss, [(2, 3, 4), (3, 2, 4), (2, 3, 4)], "sequence must be"),
        (layers.MLP, [(2, 3, 4)], "expected ndim=2"),
    ],
)
def test_a_tensor_of_another_shape_is_refused(kernel, layer, shapes, message):
    arguments = [[4], "dice"] if layer is layers.MLP else []
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        layer(*arguments, kernel=kernel)(*(normal(*shape) for shape in shapes))


def test_dice_refuses_a_mask_of_another_shape():
    with pytest.raises(tf.errors.InvalidArgumentError, match="mask must have"):
        layers.Dice()(normal(2, 3, 4), mask=np.ones((3, 2), bool), training=True)


def test_din_attention_needs_equal_widths():
    with pytest.raises(ValueError, match="as wide as the inputs, 4, not 5"):
        layers.Attention("din")(normal(2, 3, 4), normal(2, 5))
