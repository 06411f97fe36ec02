"""What a run found, in the shape of its `results.json`.

To add a metric or a section, add a field with a default. Files that were written without it then
still open.
"""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class Metrics:
    """How good the scores of the test rows are."""

    auc: float
    log_loss: float
    mean_score: float
    click_rate: float
    calibration_error: float
    rows: int
    gauc: float
    mean_score_before_calibration: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ranking:
    """Means over the test requests that have both a click and a non-click."""

    requests: int
    mean_rows: float
    auc: float
    ndcg_at_5: float
    ndcg_at_10: float
    mrr: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Frozen:
    """The test rows, scored with the counters as they were at the start of the test."""

    auc: float
    log_loss: float
    mean_score: float
    auc_without_times: float  # for a caller who also sends no times
    log_loss_without_times: float
    mean_score_without_times: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Validation:
    """The validation check whose weights were kept."""

    auc: float
    step: int
    rows: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Audit:
    """What rules that need no model score on the first test rows."""

    rows: int
    tied_share: float | None  # of consecutive behaviours; None if they have no times
    unknown_share: float  # of the candidates
    rules: dict[str, float]  # each rule's AUC
    fields: dict[str, float] = dataclasses.field(default_factory=dict)  # each field's AUC alone
    best_rule: str
    best_rule_auc: float  # of the rule or of its reverse, whichever is higher


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataFacts:
    """What the run was trained on. Each field is copied from the manifest's of the same name."""

    name: str
    fingerprint: str
    users: int
    items: int
    events: int
    dropped: dict[str, int]
    joined_clicks: int = 0
    starts_shown: dict[str, str]
    has_times: bool
    ready_histories: bool = False
    understood: dict[str, str] = dataclasses.field(default_factory=dict)
    changing_fields: list[str] = dataclasses.field(default_factory=list)
    sampled_negatives: bool
    best_auc: float | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tested:
    """A model's metrics on some data's test rows."""

    test: Metrics
    ranking: Ranking | None = None  # None if no request has both classes
    frozen: Frozen | None = None  # None if the model has no counters
    data: DataFacts
    config: dict[str, Any]  # by name, because each release has its own set of options
    warnings: list[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Results(Tested):
    """A finished run's metrics, with the data, options and code that gave them."""

    validation: Validation
    # The validation AUC that is lost when each feature or counter is shuffled.
    importance: dict[str, float] = dataclasses.field(default_factory=dict)
    metrics_before_refit: bool
    audit: Audit | None  # None if it failed, and then a warning says why
    kernel: str
    kernel_reason: str
    replicas: int
    steps: int
    train_seconds: float
    train_rows_per_second: float
    versions: dict[str, str]
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)  # of the run's other files
