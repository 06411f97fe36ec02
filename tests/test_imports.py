"""What a program loads, which import-linter cannot see where an import is made on first use."""

import pytest

from tests.support import python


@pytest.fixture(scope="module")
def loaded_to_rank(small_run):
    code = (
        "import sys, dien_tf\n"
        "dien_tf.load(sys.argv[1]).scorer.rank(['i1'], ['i2'])\n"
        "print(*sys.modules)"
    )
    return python(code, small_run.folder).split()


@pytest.mark.parametrize(
    "module", ["dien_tf.data.prepare", "dien_tf.data.sources", "dien_tf.training", "duckdb"]
)
def test_opening_a_run_loads_only_what_scoring_needs(loaded_to_rank, module):
    assert "dien_tf.serving.scorer" in loaded_to_rank
    assert module not in loaded_to_rank


def test_importing_the_package_loads_no_large_library():
    loaded = python("import sys, dien_tf; print(*sys.modules)").split()
    assert not {"tensorflow", "numpy", "pandas", "duckdb", "matplotlib"} & set(loaded)
