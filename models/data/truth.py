"""Decides whether a finding is real, in one way for training and evaluation."""

from dataclasses import dataclass

from models.crops import Pixels
from models.data.pixels import located_lesions, read_mask
from models.data.samples import Lesion, Sample
from models.findings import Box


@dataclass(frozen=True)
class Truth:
    lesions: list[Lesion]
    mask: Pixels | None

    @classmethod
    def of(cls, sample: Sample, height: int, width: int) -> "Truth":
        mask = read_mask(sample, height, width) if sample.mask else None
        return cls(located_lesions(sample, height, width), mask)

    def hit_by(self, found: Box, *, by_box: bool = False) -> list[int]:
        """The lesions that hold the box's centre. Hsu et al. judged by their boxes, not masks."""
        x, y = found.x + found.width // 2, found.y + found.height // 2
        if not by_box and self.mask is not None and not self.mask[y, x]:
            return []
        boxes = [(index, lesion.box) for index, lesion in enumerate(self.lesions) if lesion.box]
        return [i for i, b in boxes if 0 <= x - b.x < b.width and 0 <= y - b.y < b.height]
