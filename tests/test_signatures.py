"""The calls show their options to `help()`, and to editors through the stub."""

import dataclasses
import inspect
import pydoc

import pytest

import dien_tf
from dien_tf.config import Config, ExplainOptions, ExportOptions, PredictOptions
from tools import stub


def test_the_stub_is_current():
    assert stub.PATH.read_text() == stub.source(), "run `make stub`"


def test_run_shows_every_option_with_its_default():
    parameters = inspect.signature(dien_tf.run).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    assert defaults == Config.from_options({}).as_options() | {"preset": None}


@pytest.mark.parametrize(
    ("call", "group"),
    [
        (dien_tf.explain, ExplainOptions),
        (dien_tf.export, ExportOptions),
        (dien_tf.predict, PredictOptions),
    ],
)
def test_a_call_on_a_run_shows_its_options_and_requires_the_run(call, group):
    parameters = inspect.signature(call).parameters
    assert list(parameters) == [field.name for field in dataclasses.fields(group)]
    assert parameters["run"].default is inspect.Parameter.empty


def test_help_gives_an_options_type_default_and_meaning():
    text = pydoc.render_doc(dien_tf.table, renderer=pydoc.plaintext)
    assert "epochs: 'int | None' = 3" in text
    assert "epochs: Passes over the training rows." in text
