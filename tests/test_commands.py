import pytest

from tests.support import REVIEWS, SMALL_DATA, command, flags, python, random_reviews, write_amazon


def test_help_does_not_start_tensorflow():
    code = (
        "import atexit, runpy, sys; atexit.register(lambda: print('tensorflow' in sys.modules))\n"
    )
    text = python(code + "runpy.run_module('experiments', run_name='__main__')", "run", "--help")
    assert "--dataset" in text and text.endswith("False\n")


def test_prepare_shows_rows_and_no_start_up_noise():
    result = command("prepare", *flags(SMALL_DATA))
    assert result.returncode == 0 and "300 users" in result.stdout and "row 1" in result.stdout
    assert result.stderr in ("", "Preparing demo (simulated)\n")


@pytest.mark.slow
def test_export_and_a_tables_workers_make_no_noise(small_run, tmp_path):
    assert command("export", f"--run={small_run.folder}", f"--out={tmp_path}/export").stderr == ""
    options = SMALL_DATA | {
        "models": "base",
        "seeds": 2,
        "jobs": 2,
        "epochs": 1,
        "out": tmp_path / "table",
    }
    result = command("table", *flags(options))
    assert result.returncode == 0 and "absl" not in result.stderr


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--ties=sorted", "ties must be one of shuffle, file, not 'sorted'"),
        ("--epochs=0", "epochs must be at least 1, not 0"),
        ("--epochs=many", "many"),
        ("--colour=red", "colour"),
        ("--dataset=electornics", "electornics"),
        ("--model=dine", "'dine'"),
    ],
)
def test_a_bad_flag_gives_one_line(argument, message, tmp_path):
    result = command("run", argument, f"--out={tmp_path}/run")
    assert result.returncode and not (tmp_path / "run").exists()
    assert len(result.stderr.splitlines()) == 1 and message in result.stderr


def test_a_truncated_gzip_gives_one_line_and_leaves_nothing(tmp_path):
    options = write_amazon(tmp_path, random_reviews()) | {"out": tmp_path / "run"}
    (tmp_path / REVIEWS).write_bytes((tmp_path / REVIEWS).read_bytes()[:2000])
    result = command("run", *flags(options), f"--cache_dir={tmp_path}/cache")
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"{REVIEWS}, line " in result.stderr.splitlines()[-1] and "cut short" in result.stderr
    assert not (tmp_path / "run").exists()
    assert not [path for path in (tmp_path / "cache/prepared").iterdir() if path.suffix != ".lock"]
