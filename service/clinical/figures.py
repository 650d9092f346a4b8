"""A proportion with its uncertainty."""

from dataclasses import dataclass

from models.metrics import clopper_pearson

SODA_SENSITIVITY, SODA_SPECIFICITY = 0.9, 0.8
"""What ESGE's standard for the optical diagnosis of diminutive polyps asks for."""


@dataclass(frozen=True)
class Share:
    count: int
    of: int
    value: float
    low: float
    high: float
    """The exact two-sided 95% interval."""

    def __str__(self) -> str:
        return (
            f"{self.value:.3f} ({self.count} of {self.of}; 95% {self.low:.3f} to {self.high:.3f})"
        )


def share(count: int, of: int) -> Share | None:
    return Share(count, of, count / of, *clopper_pearson(count, of)) if of else None
