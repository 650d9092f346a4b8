"""What the models saw, frame by frame, and the lesions that it adds up to."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from models.findings import Box, Light, ModelSet, Status, Typing
from service.store.tables.base import Base, now
from service.store.tables.studies import Capture, Study


class Provenance(Base):
    """The weights, thresholds and runtime that made a result."""

    __tablename__ = "provenance"
    __table_args__ = (UniqueConstraint("digest", "runtime"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str]
    runtime: Mapped[str]
    thresholds: Mapped[dict[str, Any]]
    demonstration: Mapped[bool]
    trained_on: Mapped[list[Any]] = mapped_column(default=list)

    @property
    def model_set(self) -> ModelSet:
        return ModelSet(
            self.digest,
            self.runtime,
            self.thresholds,
            self.demonstration,
            frozenset(self.trained_on),
        )


class Mark(StrEnum):
    """What a person says that a frame shows. It keeps the frame out of typing and the score."""

    INTERVENTION = "intervention"
    LANDMARK = "landmark"
    POOR_PREPARATION = "poor-preparation"


class Frame(Base):
    """A still, or a key frame of a clip."""

    __tablename__ = "frames"
    __table_args__ = (UniqueConstraint("capture_id", "number"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    capture_id: Mapped[int] = mapped_column(ForeignKey("captures.id", ondelete="CASCADE"))
    number: Mapped[int]
    """From 1, as DICOM counts frames."""
    seconds: Mapped[float | None]
    """Since the start of its clip."""
    provenance_id: Mapped[int] = mapped_column(ForeignKey("provenance.id"))
    analysed_at: Mapped[datetime] = mapped_column(default=now)

    status: Mapped[Status]
    reason: Mapped[str | None]
    field: Mapped[list[Any] | None]
    """The field of view: x, y, width, height."""
    light: Mapped[Light | None]
    intervention: Mapped[bool] = mapped_column(default=False)
    malignancy_probability: Mapped[float | None]
    heat_map: Mapped[list[Any] | None]
    """Rows of 0 to 255 that span `field`."""
    explanation: Mapped[str | None]
    """Its Guided Grad-CAM picture in the spool, once someone has asked for it."""
    mark: Mapped[Mark | None]

    capture: Mapped[Capture] = relationship(back_populates="frames")
    provenance: Mapped[Provenance] = relationship()
    findings: Mapped[list["Finding"]] = relationship(
        back_populates="frame", order_by="Finding.id", passive_deletes=True
    )

    @property
    def field_of_view(self) -> Box:
        """The whole picture, where no field was found."""
        return Box(*self.field or (0, 0, self.capture.width, self.capture.height))


class KeyFrame(Base):
    """A frame kept from a clip, since seeking in video is slow and inexact."""

    __tablename__ = "key_frames"

    capture_id: Mapped[int] = mapped_column(
        ForeignKey("captures.id", ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True)
    jpeg: Mapped[bytes]
    result: Mapped[dict[str, Any]]


class Finding(Base):
    """One lesion in one frame."""

    __tablename__ = "findings"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    frame_id: Mapped[int] = mapped_column(ForeignKey("frames.id", ondelete="CASCADE"), index=True)
    box: Mapped[list[Any]]
    outline: Mapped[list[Any]]
    score: Mapped[float | None]
    """None where a person added it."""
    p_neoplastic: Mapped[float | None]
    neoplastic: Mapped[bool | None]
    nice_type: Mapped[int | None]
    high_confidence: Mapped[bool] = mapped_column(default=False)
    too_small: Mapped[bool] = mapped_column(default=False)
    appearance: Mapped[bytes | None]
    """A unit vector of float32."""
    track: Mapped[int | None]
    """Findings of one clip that share a track were followed from frame to frame."""

    lesion_id: Mapped[int | None] = mapped_column(
        ForeignKey("lesions.id", ondelete="SET NULL"), index=True
    )
    rejected: Mapped[bool] = mapped_column(default=False)

    frame: Mapped[Frame] = relationship(back_populates="findings")
    lesion: Mapped["Lesion | None"] = relationship(back_populates="findings")

    @property
    def typing(self) -> Typing | None:
        if self.p_neoplastic is None or self.neoplastic is None or self.nice_type is None:
            return None
        return Typing(self.p_neoplastic, self.neoplastic, self.nice_type, self.high_confidence)


class Lesion(Base):
    """One polyp, across frames. Its number is never reused, since pathology refers to it."""

    __tablename__ = "lesions"
    __table_args__ = (UniqueConstraint("study_id", "number"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"))
    number: Mapped[int]

    study: Mapped[Study] = relationship(back_populates="lesions")
    findings: Mapped[list[Finding]] = relationship(
        back_populates="lesion", order_by=Finding.id, passive_deletes=True
    )
