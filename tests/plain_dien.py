"""The paper's equations in float64, one row at a time, with no packing and nothing shared."""

import tensorflow as tf


def loss(weights, batch):
    """`weights` is shaped like the result of `weights_of`."""
    table = weights["table"]

    def embed(ids):
        return tf.concat([table[ids[0]], table[weights["category_offset"] + ids[1]]], axis=0)

    features, auxiliary = [], 0
    for row, candidate_ids in enumerate(batch.rows["item/ids"]):
        first = int(batch.starts[row])
        places = range(first, first + int(batch.lengths[row]))
        behaviours = [embed(batch.steps["item/ids"][place]) for place in places]
        candidate = embed(candidate_ids)
        interests = _states(weights["extractor"], behaviours, [1] * len(places))[1:]
        scores = [tf.exp(_dot(h, _dot(candidate, weights["attention"]))) for h in interests]
        attention = [score / sum(scores) for score in scores]
        final = _states(weights["evolution"], interests, attention)[-1]
        features.append(tf.concat([final, candidate], axis=0))
        for h, place in zip(interests, places[1:], strict=False):
            auxiliary -= tf.math.log(tf.sigmoid(_dot(h, embed(batch.steps["item/ids"][place]))))
            auxiliary -= tf.math.log(
                1 - tf.sigmoid(_dot(h, embed(batch.steps["negative/ids"][place])))
            )

    x = tf.stack(features)
    for kernel, bias, *alpha in weights["head"]:
        x = x @ kernel + bias
        if alpha:
            mean, variance = tf.nn.moments(x, 0)
            p = tf.sigmoid((x - mean) / tf.sqrt(variance + 1e-8))
            x = p * x + (1 - p) * alpha[0] * x
    p, y = tf.sigmoid(x[:, 0]), tf.cast(batch.rows["label"], tf.float64)
    click = -tf.reduce_sum(y * tf.math.log(p) + (1 - y) * tf.math.log(1 - p))
    return (click + auxiliary) / len(features)


def weights_of(model):
    """Float64 views of the model's weights, through which a tape reaches them."""

    def wide(layer):
        return [tf.cast(weight.value, tf.float64) for weight in layer.trainable_weights]

    return {
        "table": wide(model.embedding)[0],
        "category_offset": model.embedding.sizes[0],
        "extractor": wide(model.extractor),
        "attention": wide(model.attention)[0],
        "evolution": wide(model.evolution),
        "head": [wide(stage) for stage in model.head.stages],
    }


def _dot(left, right):
    return tf.tensordot(left, right, 1)


def _states(weights, inputs, attention):
    kernel, recurrent, bias = weights
    states = [tf.zeros(recurrent.shape[0], tf.float64)]
    for x, a in zip(inputs, attention, strict=True):
        xz, xr, xh = tf.split(_dot(x, kernel) + bias[0], 3)
        hz, hr, hh = tf.split(_dot(states[-1], recurrent) + bias[1], 3)
        update = a * (1 - tf.sigmoid(xz + hz))
        states.append((1 - update) * states[-1] + update * tf.tanh(xh + tf.sigmoid(xr + hr) * hh))
    return states
