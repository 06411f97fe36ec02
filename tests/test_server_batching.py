"""The manual's TensorFlow Serving set-up, on a stand-in for the server's batching.

The stand-in follows `MergeInputTensors` in the server's batching/batching_session.cc and
`PadTensor` in batching/batching_util.cc.
"""

import re
import types

import numpy as np
import pytest
import tensorflow as tf

import dien_tf
from tests.support import ROOT, assert_close
from tests.test_docs import BLOCK

MANUAL = (ROOT / "docs/serving.md").read_text()
FILES = {name: text for name, _, text in BLOCK.findall(MANUAL) if name}
ITEMS = [f"i{number}" for number in range(100)]
QUERIES = [
    ("u1", ITEMS[:2], ITEMS[10:13]),
    ("u2", ITEMS[20:60], ITEMS[:50]),
    ("u3", ITEMS + ITEMS[:30], ITEMS[5:6]),
    ("u4", [], ITEMS[:4]),
    ("u5", ITEMS[:5], []),
]


def merged(tensors, server_pads):
    largest = np.max([tensor.shape for tensor in tensors], axis=0)
    parts = []
    for tensor in tensors:
        padding = [(0, 0), *((0, missing) for missing in (largest - tensor.shape)[1:])]
        if np.any(padding):
            assert server_pads, "the server refuses different shapes when padding is off"
            assert tensor.size > 0, "the server refuses to pad an empty tensor"
            tensor = np.pad(tensor, padding, constant_values=tensor.flat[0])
        parts.append(tensor)
    return tf.constant(np.concatenate(parts), tf.string)


def responses(model, bodies, server_pads):
    """Runs requests of one row each as one batch."""
    batch = {
        name: merged([np.array(body["inputs"][name], object) for body in bodies], server_pads)
        for name in bodies[0]["inputs"]
    }
    rows = model.signatures["serving_default"](**batch)["probability"].numpy()
    return [{"outputs": [row.tolist()]} for row in rows]


@pytest.fixture(scope="module")
def exported(small_run, tmp_path_factory):
    folder = dien_tf.export(run=small_run.folder, out=tmp_path_factory.mktemp("export"))
    return tf.saved_model.load(folder)


def test_the_manuals_batching_gives_each_request_its_own_scores(small_run, exported):
    client = types.ModuleType("client")
    exec(FILES["client.py"], vars(client))
    server_pads = re.search(r"pad_variable_length_inputs:\s*true", FILES["batching.txt"])
    answers = responses(exported, [client.request_body(*query) for query in QUERIES], server_pads)
    for (user, history, candidates), answer in zip(QUERIES, answers, strict=True):
        expected = small_run.scorer.score(history, candidates, user=user)
        assert_close(np.float32(client.scores(answer, candidates)), expected, 1e-5)
    # With it, a client that forgot to pad would get wrong scores in place of an error.
    assert not server_pads


def test_the_servers_own_padding_changes_scores_as_the_manual_warns(small_run, exported):
    bodies = [
        {"inputs": {"user": [user], "history_item": [history], "candidate_item": [candidates]}}
        for user, history, candidates in QUERIES[:2]
    ]
    user, history, candidates = QUERIES[0]
    served = responses(exported, bodies, server_pads=True)[0]["outputs"][0][: len(candidates)]
    assert np.abs(served - small_run.scorer.score(history, candidates, user=user)).max() > 0.01
