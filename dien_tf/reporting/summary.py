"""What the commands print when they finish."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from dien_tf.evaluation.results import Audit, Results, Tested
from dien_tf.reporting import published

_FEATURES_SHOWN = 5
_LEAST_REQUESTS = 100  # fewer are rows that merely happen to share a time
_TIES = {"file": "ties in file order", "shuffle": "ties shuffled"}


def run_summary(results: Results, folder: Path) -> str:
    config, data = results.config, results.data
    lines = {
        "data": data_line(results),
        "model": _model_line(results),
        "training": f"{results.train_rows_per_second:,.0f} rows/s, kernel {results.kernel}",
        "validation": f"AUC {results.validation.auc:.4f} at the chosen step, "
        f"{results.validation.step:,} of {results.steps:,}",
        **_test_lines(results),
        **audit_lines(results.audit),
    }
    if results.importance:
        leading = list(results.importance.items())[:_FEATURES_SHOWN]
        shown = ", ".join(f"{name} {lost:.4f}" for name, lost in leading)
        lines["what mattered"] = f"{shown}: validation AUC lost when each is shuffled"
    if data.best_auc:
        lines["best possible"] = f"AUC {data.best_auc:.4f}, from the simulator's probabilities"
    if figure := published.FIGURES.get((published.dataset_of(results), config["model"])):
        lines["the paper"] = f"AUC {figure}; {published.comparability(results)}"
    if data.changing_fields:
        lines["changing"] = changing_line(data.changing_fields)
    if results.metrics_before_refit:
        lines["refit"] = (
            "the saved model went on through the held-out rows; these metrics are from before"
        )
    lines["saved in"] = str(folder)
    return _with_warnings(lines, results)


def evaluation_summary(results: Tested, folder: Path | None) -> str:
    lines = {"data": data_line(results), "model": _model_line(results)}
    if start := results.data.starts_shown.get("test"):
        lines["scored"] = f"the rows from {start}"
    lines |= _test_lines(results)
    if folder:
        lines["saved in"] = str(folder)
    return _with_warnings(lines, results)


def _with_warnings(lines: dict[str, str], results: Tested) -> str:
    return "\n".join([aligned(lines), *(f"Warning: {text}." for text in results.warnings)])


def _model_line(results: Tested) -> str:
    config = results.config
    return f"{config['model']}, preset {config['preset']}, seed {config['seed']}"


def _test_lines(results: Tested) -> dict[str, str]:
    lines = _auc_lines(results)
    if frozen := results.frozen:
        lines["never updated"] = (
            f"AUC {frozen.auc:.4f} with the counters frozen at the start of the test, and "
            f"{frozen.auc_without_times:.4f} with no times sent either"
        )
    lines["calibration"] = calibration_line(dataclasses.asdict(results.test))
    if results.data.sampled_negatives:
        lines["calibration"] += "; not click rates, because the negatives are sampled"
    return lines


def _auc_lines(results: Tested) -> dict[str, str]:
    test, ranking = results.test, results.ranking
    rest = f"log loss {test.log_loss:.4f}, on {test.rows:,} rows"
    if ranking is None or ranking.requests < _LEAST_REQUESTS or results.config["split"] != "time":
        return {"test": f"AUC {test.auc:.4f}, GAUC {test.gauc:.4f}, {rest}"}
    # A user's rows are at different times, so a growing history alone can move GAUC.
    return {
        "test": f"AUC {test.auc:.4f}, {rest}",
        "by request": f"AUC {ranking.auc:.4f}, NDCG@5 {ranking.ndcg_at_5:.4f}, "
        f"NDCG@10 {ranking.ndcg_at_10:.4f}, MRR {ranking.mrr:.4f}, on {ranking.requests:,} "
        f"requests of {ranking.mean_rows:.1f} rows",
    }


def data_line(results: Tested) -> str:
    data = results.data
    return (
        f"{data.name}: {data.users:,} users, {data.items:,} items, {data.events:,} events; "
        f"{_split_in_words(results)}"
    )


def _split_in_words(results: Tested) -> str:
    data, split = results.data, results.config["split"]
    is_authors_files = not data.has_times and not data.ready_histories
    if split == "given" or is_authors_files:
        return "its own split"
    if not data.has_times:
        return f"split by {split}"
    return f"split by {split}, {_TIES[results.config['ties']]}"


def changing_line(fields: list[str]) -> str:
    return f"{', '.join(fields)}: an item's value varies, so requests must send it"


def calibration_line(metrics: Mapping[str, float]) -> str:
    """`metrics` has the keys that `dien_tf.metrics.summary` gives."""
    return (
        f"mean score {metrics['mean_score']:.4f} against {metrics['click_rate']:.4f} positive, "
        f"error {metrics['calibration_error']:.4f}"
    )


def audit_lines(audit: Audit | None) -> dict[str, str]:
    if audit is None:
        return {}
    shares = f"{audit.unknown_share:.1%} of test candidates are unknown"
    if audit.tied_share is not None:
        shares += f", {audit.tied_share:.1%} of consecutive behaviours share a timestamp"
    rule = audit.best_rule
    if audit.rules[rule] < 0.5:
        rule += ", reversed"
    return {"with no model": f"AUC {audit.best_rule_auc:.4f}: {rule}", "audit": shares}


def aligned(lines: dict[str, str]) -> str:
    width = max(map(len, lines))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in lines.items())
