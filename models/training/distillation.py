"""Teaches a small network the features of a large one."""

from torch import Tensor, nn
from torch.nn import functional

from models.networks.encoder import Encoder


class Imitation(nn.Module):
    """Scores how well the student's coarse maps predict the teacher's last one.

    A few thousand labels teach little about other centres' pictures. The teacher's features give
    a dense target on every augmented frame, and carry what it learnt from its own pretraining.
    """

    def __init__(self, student: Encoder, teacher: Encoder) -> None:
        super().__init__()
        width = teacher.channels[-1]
        self.middle = nn.Conv2d(student.channels[-2], width, 1)
        self.last = nn.Conv2d(student.channels[-1], width, 1)
        self.mix = nn.Sequential(nn.BatchNorm2d(width), nn.GELU(), nn.Conv2d(width, width, 1))

    def forward(self, student: list[Tensor], teacher: list[Tensor]) -> Tensor:
        size = student[-2].shape[-2:]
        last = functional.interpolate(self.last(student[-1]), size, mode="bilinear")
        guess = self.mix(self.middle(student[-2]) + last).float()
        target = functional.interpolate(teacher[-1].float(), size, mode="bilinear")
        # Standardised, or a few large constant channels would be all there is to imitate.
        target = functional.batch_norm(target, None, None, training=True)
        return 1 - functional.cosine_similarity(guess, target).mean()
