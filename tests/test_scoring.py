import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import dien_tf
from dien_tf import metrics
from dien_tf.workflows import score_files
from tests.support import advised, assert_close, impressions, python, rows_with_scores

ITEMS = [f"i{number}" for number in range(100)]


def test_odd_requests_have_their_documented_results(small_run):
    score = small_run.scorer.score
    usual = score(ITEMS[:3], ITEMS[:9], user="u1")
    assert len(set(usual)) == 9
    assert_close(score(["", "i0", "", "i1", "i2", ""], ITEMS[:9], user="u1"), usual, 0)
    assert_close(score(ITEMS[:3], ITEMS[4:5], user="u1"), usual[4:5], 1e-6)
    assert_close(score(ITEMS * 3, ITEMS), score(ITEMS, ITEMS), 0)
    assert_close(score(["a"], ["b"], user="c"), score(["d"], ["e"]), 0)
    assert np.isfinite(score([], ["i1", "new"])).all() and score(["i1"], []).shape == (0,)
    assert [item for item, _ in small_run.rank(ITEMS[:3], ITEMS[:9], user="u1")] == [
        ITEMS[i] for i in np.argsort(-usual)
    ]
    with pytest.raises(dien_tf.DienError, match="did you mean user"):
        score([], [], users="u1")
    with pytest.raises(dien_tf.DienError, match="must be a list"):
        score("i1", ["i2"])


def test_ids_are_read_as_training_read_them(tmp_path):
    log = pd.DataFrame({"user": np.arange(900) % 9, "item": np.arange(900) % 7})
    log = log.assign(timestamp=1.7e9 + 999 * log.index, label=log["item"] < 3, size=log.index % 5)
    log.to_csv(tmp_path / "log.csv", index=False)
    spec = '[events]\nfiles = "log.csv"\n[context_fields]\nsize = "numeric"'
    (tmp_path / "log.toml").write_text(spec)
    run = dien_tf.run(dataset=tmp_path / "log.toml", epochs=1, out=tmp_path / "run")
    expected = run.scorer.score(["1", "2"], ["3", "4"], user="5")
    for history in ([1, 2], np.float32([1, np.nan, 2]), [" 1", None, pd.NA, b"2 "]):
        assert_close(run.scorer.score(history, [3.0, "4 "], user=5.0, size=pd.NA), expected, 0)
    with pytest.raises(dien_tf.DienError, match="size must be numeric"):
        run.scorer.score([], [3], size="high")

    rows = pd.DataFrame(
        {"user": 5, "item": [3, 4], "history": [[1.0, None, 2.0]] * 2, "size": None}
    )
    rows.to_parquet(tmp_path / "rows.parquet")
    options = {"run": run, "input": tmp_path / "rows.parquet"}
    written = score_files.read(dien_tf.predict(**options, out=tmp_path / "out.csv").path)
    assert_close(written["score"].to_numpy(), expected, 1e-6)
    with pytest.raises(dien_tf.DienError, match="plain CSV"):
        dien_tf.predict(**options, out=tmp_path / "out.parquet")


def test_a_new_item_may_bring_its_category(small_run):
    plain, described = small_run.scorer.score(["i1"], ["new", "new"], candidate_category=["", "c3"])
    assert plain == small_run.scorer.score(["i1"], ["new"])[0] != described


def test_eight_threads_get_the_results_of_one(small_run):
    scorer = dien_tf.load(small_run.folder).scorer
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda n: scorer.score(ITEMS[:n], ITEMS * 3), range(64)))
    for length, scores in enumerate(together):
        np.testing.assert_array_equal(scores, scorer.score(ITEMS[:length], ITEMS * 3))


FORKS = """
import os, signal, sys
import dien_tf

def score_in_a_child(get_scorer):
    if os.fork() == 0:
        signal.alarm(60)  # ends a child that hangs
        try:
            print(get_scorer().score(["i1"], ["i2"])[0], flush=True)
        except dien_tf.DienError as error:
            print(error, flush=True)
        os._exit(0)
    assert os.wait()[1] == 0

run = dien_tf.load(sys.argv[1])
score_in_a_child(lambda: run.scorer)
import tensorflow as tf
tf.constant(1)
score_in_a_child(lambda: run.scorer)
print(run.scorer.score(["i1"], ["i2"])[0], flush=True)
score_in_a_child(lambda: run.scorer)
"""


def test_a_fork_works_before_tensorflow_starts_and_is_refused_after(small_run):
    early_child, new_scorer, parent, inherited_scorer = python(FORKS, small_run.folder).splitlines()
    assert early_child == parent
    assert "forked after it started" in new_scorer and "spawn" in new_scorer
    assert inherited_scorer == new_scorer


@pytest.mark.parametrize("form", ["joined", "json", "pandas", "parquet"])
def test_predict_keeps_the_order_and_gives_the_runs_scores(small_run, tmp_path, form, monkeypatch):
    monkeypatch.setattr("dien_tf.serving.file_scorer._BATCH_ROWS", 500)
    rows = rows_with_scores(small_run).sample(frac=1, random_state=0, ignore_index=True)
    encode = {"joined": "|".join, "json": json.dumps, "pandas": list, "parquet": list}[form]
    given = rows[["user", "item", "label"]].assign(history=rows["history"].map(encode))
    path = tmp_path / ("rows.parquet" if form == "parquet" else "rows.csv")
    (given.to_parquet if form == "parquet" else given.to_csv)(path, index=False)

    result = dien_tf.predict(run=small_run.folder, input=path, out=tmp_path / "scores.csv")
    written = score_files.read(result.path)
    ids = pd.concat([rows["item"], rows["history"].explode().dropna()])
    assert result.unknown_share == pytest.approx(
        1 - ids.isin(small_run.data.schema.kinds["item"].values).mean()
    )
    assert written[["user", "item", "label"]].equals(rows[["user", "item", "label"]])
    assert_close(written["score"].to_numpy(), rows["score"].to_numpy(), 1e-6)
    assert result.metrics["auc"] == metrics.auc(written["label"], written["score"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item\nu,i\n", "no history column"),
        ("user,item,history\nu,i,a\nu,,a\n", "row 2 has no item"),
        ("user,item,history,label\nu,i,a,x\n", "row 1 has a label"),
        ("user,item,history,label\nu,i,a,7\n", "the labels are 7"),
        ("user,item,history\n", "holds no rows"),
    ],
)
def test_predict_names_a_fault_and_writes_nothing(small_run, tmp_path, text, message):
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(dien_tf.DienError, match=message):
        dien_tf.predict(run=small_run.folder, input=tmp_path / "rows.csv", out=tmp_path / "out.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


def test_ids_come_back_from_a_csv_as_the_same_text(tmp_path):
    ids = ["007", "NA", "", "a,b", 'q"', "x\ny", "商品", "=1+1", "'=1", "-5", "@cmd|x", "1e5"]
    score_files.write(tmp_path / "ids.csv", [pd.DataFrame({"item": ids, "score": 0.5})])
    assert score_files.read(tmp_path / "ids.csv")["item"].tolist() == ids
    assert '"=' not in (tmp_path / "ids.csv").read_text()


def test_predict_takes_a_frame_with_a_history_in_any_spelling(small_run):
    ids = ["i1", "i2", "i3"]
    forms = [ids, np.array(ids), "|".join(ids), json.dumps(ids), str(tuple(ids))]
    forms += [str(np.array(ids)), str(list(np.array(ids))), "[i1, i2, i3]"]
    rows = pd.DataFrame({"user": "u1", "item": "i4", "history": forms})
    expected = small_run.scorer.score(ids, ["i4"] * len(forms), user="u1")
    assert_close(dien_tf.predict(run=small_run, input=rows).scores, expected, 1e-6)

    rows["history"] = "i1 i2 i3"
    with pytest.raises(dien_tf.DienError, match="seems to be several ids") as raised:
        dien_tf.predict(run=small_run, input=rows)
    found = dien_tf.predict(run=small_run, input=rows, **dict(advised(raised.value)[:1]))
    assert_close(found.scores, expected, 1e-6)


def test_predict_notices_ids_without_their_leading_zeros(tmp_path):
    log = impressions(0.3, 20, 2000)
    log["item"] = (log["item"] % 20).map("{:03}".format)
    run = dien_tf.run(dataset=log, model="base", epochs=1, out=tmp_path)
    with pytest.raises(dien_tf.DienError, match="item '7', and training had '007'"):
        dien_tf.predict(run=run, input=pd.DataFrame({"user": [1], "item": 7, "history": ""}))
