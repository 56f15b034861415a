"""A monitored run's labels and schedule, checked."""

from typing import Annotated

from pydantic import Field

from stability_gap.config.base import Count, CountOrZero, Value
from stability_gap.config.recipe import Precision
from stability_gap.config.study import Metrics
from stability_gap.planning.specs import key_of, slug


class Options(Value):
    variant: Annotated[str, Field(min_length=1)]
    seed: Annotated[int, Field(ge=0)]
    task: Annotated[Count, Field(ge=2)]
    higher_is_better: bool
    evaluate_first: CountOrZero
    evaluate_every: Count
    watch: CountOrZero
    metrics: Metrics
    batch_size: Count | None
    precision: Precision
    resume_at: CountOrZero | None = Field(exclude=True)

    @property
    def folder_name(self) -> str:
        """Variants whose names look alike as file names still differ in their key."""
        return f"{slug(self.variant)}-seed{self.seed}-task{self.task}-{key_of(self.variant)[:6]}"

    @property
    def labels(self) -> str:
        return f"variant {self.variant!r}, seed {self.seed}, task {self.task}"

    def is_scheduled(self, iteration: int) -> bool:
        return iteration <= self.evaluate_first or iteration % self.evaluate_every == 0

    def is_due(self, iteration: int) -> bool:
        """Whether it is scheduled or watched."""
        return self.is_scheduled(iteration) or iteration <= self.watch
