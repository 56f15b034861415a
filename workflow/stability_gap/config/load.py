"""From Snakemake's merged config to a checked `Study`."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from stability_gap.config.study import Study
from stability_gap.config.syntax import check_study_file, with_types_of_override
from stability_gap.config.tuning import with_tuned_values
from stability_gap.errors import UserError, user_error

__all__ = ["check_study_file", "load_study", "refuse_what_the_demo_ignores"]


def load_study(
    config: Mapping[str, Any], files: Sequence[Path] = (), overrides: Sequence[str] = ()
) -> Study:
    """Check `config`, which Snakemake merged from `files` and the `key=value`s of `--config`.

    A study with no name is named after the last file.
    """
    for file in files:
        check_study_file(file)
    name = {"study": files[-1].stem} if files else {}
    try:
        study = Study.model_validate(name | reduce(with_types_of_override, overrides, dict(config)))
    except ValidationError as error:
        raise user_error(error) from None
    return with_tuned_values(study, files)


def refuse_what_the_demo_ignores(study: Study) -> None:
    """A config with no `experiments` runs the demo's, which leave its own data or network out."""
    datasets = {study.dataset(experiment.dataset)[0] for experiment in study.experiments}
    models = {study.network(experiment.model) for experiment in study.experiments}
    if idle := (study.datasets.keys() - datasets) | (study.models.keys() - models):
        raise UserError(
            f"nothing uses {min(idle)!r}; add `experiments`, with an entry that names it"
        )
