"""The site's own figures for the malignancy score, against its pathology."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Select, case, func, select
from sqlalchemy.orm import Session

from models.metrics import average_precision
from service.clinical.figures import Share, share
from service.clinical.terms import Histology, Site
from service.store.gates import plain_rows
from service.store.tables.evidence import Jar, Score
from service.store.tables.findings import Provenance


@dataclass(frozen=True)
class ScoreFigures:
    weights: str
    demonstration: bool
    site: Site | None
    """Only the cancers at this site, against all examinations without cancer. None for all."""
    examinations: int
    cancers: int
    auprc: float | None
    sensitivity: Share | None
    specificity: Share | None


def score_figures(session: Session) -> list[ScoreFigures]:
    """Over the examinations that have a score, and a result that says cancer or something else."""
    tumours: dict[int, set[Site | None]] = {}
    placed = select(Jar.study_id).where(Jar.study_id.is_not(None))
    cancers = placed.add_columns(Jar.site).where(Jar.histology == Histology.CANCER)
    for study_id, site in session.execute(cancers):
        tumours.setdefault(study_id or 0, set()).add(site)
    told = [histology for histology in Histology if histology is not Histology.INADEQUATE]
    reported = _array(session, placed.where(Jar.histology.in_(told)))
    unread = _array(session, placed.where(Jar.histology.is_(None)))

    figures = []
    demonstration = func.max(case((Provenance.demonstration, 1), else_=0))
    model_sets = select(Provenance.digest, demonstration).group_by(Provenance.digest)
    for weights, is_demonstration in session.execute(model_sets).all():
        scored = select(Score.study_id, Score.score, Score.flagged).filter_by(weights=weights)
        ids, scores, flagged = _array(session, scored).reshape(-1, 3).T
        studies, flags = ids.astype(int), flagged.astype(bool)
        cancer = np.isin(studies, list(tumours))
        clear = np.isin(studies, reported.astype(int)) & ~np.isin(studies, unread) & ~cancer
        if not (cancer | clear).any():
            continue
        specificity = share(int((clear & ~flags).sum()), int(clear.sum()))
        for site in (None, *Site):
            at_site = [study for study, sites in tumours.items() if site in sites]
            chosen = np.isin(studies, at_site) if site else cancer
            if site and not chosen.any():
                continue
            used = chosen | clear
            figures.append(
                ScoreFigures(
                    weights,
                    bool(is_demonstration),
                    site,
                    int(used.sum()),
                    int(chosen.sum()),
                    average_precision(chosen[used], scores[used]) if chosen.any() else None,
                    share(int((chosen & flags).sum()), int(chosen.sum())),
                    specificity,
                )
            )
    return figures


def _array(session: Session, query: Select[*tuple[Any, ...]]) -> NDArray[np.float64]:
    return np.fromiter(chain.from_iterable(plain_rows(session, query)), float)
