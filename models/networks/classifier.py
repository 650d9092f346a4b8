"""The classifier: a lesion's type, and a vector of its appearance."""

from torch import Tensor, nn

from models.networks.encoder import Encoder, conv_block

FEATURES = 512
APPEARANCE = 64


class Classifier(nn.Module):
    """The first logit is neoplasia. The second is NICE type 3, given neoplasia."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.neck = conv_block(encoder.channels[-1], FEATURES, 1)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(FEATURES, 2))
        self.appearance = nn.Linear(FEATURES, APPEARANCE)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        return self.decode(self.encoder(rgb))

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        pooled = self.neck(maps[-1]).mean((2, 3))
        return self.head(pooled), self.appearance(pooled)
