"""What the commands print when they finish."""

from pathlib import Path
from typing import Any

from dien_tf.reporting import published

Results = dict[str, Any]


def run_summary(results: Results, folder: Path) -> str:
    config, data, test = results["config"], results["data"], results["test"]
    lines = {
        "data": data_line(results),
        "model": f"{config['model']}, preset {config['preset']}, seed {config['seed']}",
        "training": f"{results['train_rows_per_second']:,.0f} rows/s, kernel {results['kernel']}",
        "validation": f"AUC {results['validation']['auc']:.4f} at the chosen step, "
        f"{results['validation']['step']:,} of {results['steps']:,}",
        "test": f"AUC {test['auc']:.4f}, GAUC {test['gauc']:.4f}, "
        f"log loss {test['log_loss']:.4f}, on {test['rows']:,} rows",
        "calibration": calibration_line(test),
        **audit_lines(results["audit"]),
    }
    if data["best_auc"]:
        lines["best possible"] = f"AUC {data['best_auc']:.4f}, from the simulator's probabilities"
    if figure := published.FIGURES.get((published.dataset_of(results), config["model"])):
        lines["the paper"] = f"AUC {figure}; {published.comparability(results)}"
    if data["sampled_negatives"]:
        lines["calibration"] += "; not click rates, because the negatives are sampled"
    if results["metrics_before_refit"]:
        lines["refit"] = (
            "the saved model went on through the held-out rows; these metrics are from before"
        )
    lines["saved in"] = str(folder)
    return "\n".join([aligned(lines), *(f"Warning: {text}." for text in results["warnings"])])


def data_line(results: Results) -> str:
    config, data = results["config"], results["data"]
    ties = {"file": ", ties in file order", "shuffle": ", ties shuffled"}[config["ties"]]
    split = f"split by {config['split']}" + (ties if data["has_times"] else "")
    is_authors = not data["has_times"] and not data.get("ready_histories")
    if config["split"] == "given" or is_authors:
        split = "its own split"
    return (
        f"{data['name']}: {data['users']:,} users, {data['items']:,} items, {data['events']:,} "
        f"events; {split}"
    )


def calibration_line(metrics: dict[str, float]) -> str:
    return (
        f"mean score {metrics['mean_score']:.4f} against {metrics['click_rate']:.4f} positive, "
        f"error {metrics['calibration_error']:.4f}"
    )


def audit_lines(audit: dict[str, Any] | None) -> dict[str, str]:
    if audit is None:
        return {}
    shares = f"{audit['unknown_share']:.1%} of test candidates are unknown"
    if audit["tied_share"] is not None:
        shares += f", {audit['tied_share']:.1%} of consecutive behaviours share a timestamp"
    turned = ", reversed" if audit["rules"][audit["best_rule"]] < 0.5 else ""
    return {
        "with no model": f"AUC {audit['best_rule_auc']:.4f}: {audit['best_rule']}{turned}",
        "audit": shares,
    }


def aligned(lines: dict[str, str]) -> str:
    width = max(map(len, lines))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in lines.items())
