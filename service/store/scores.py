"""The site's own figures for the malignancy score, against its pathology."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy import case, func, select
from sqlalchemy.orm import Session

from models.metrics import average_precision
from service.clinical.figures import Share, share
from service.clinical.terms import Histology, Site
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
    unread = select(Jar.study_id).where(Jar.histology.is_(None), Jar.study_id.is_not(None))
    told = [histology for histology in Histology if histology is not Histology.INADEQUATE]
    reported = select(Jar.study_id).where(Jar.histology.in_(told))
    tumours: dict[int | None, set[Site | None]] = {}
    for study_id, site in session.execute(
        select(Jar.study_id, Jar.site).where(Jar.histology == Histology.CANCER)
    ):
        tumours.setdefault(study_id, set()).add(site)
    cancerous = select(Jar.study_id).where(Jar.histology == Histology.CANCER)
    known = Score.study_id.in_(reported) & (
        Score.study_id.not_in(unread) | Score.study_id.in_(cancerous)
    )

    figures = []
    demonstration = func.max(case((Provenance.demonstration, 1), else_=0))
    model_sets = select(Provenance.digest, demonstration).group_by(Provenance.digest)
    for weights, is_demonstration in session.execute(model_sets).all():
        columns = select(Score.study_id, Score.score, Score.flagged)
        rows = session.connection().execute(columns.where(Score.weights == weights, known)).all()
        if not rows:
            continue
        studies, scores, flags = map(np.array, zip(*rows, strict=True))
        cancer = np.isin(studies, [study for study in tumours if study])
        specificity = share(int((~cancer & ~flags).sum()), int((~cancer).sum()))
        for site in (None, *Site):
            at_site = [study for study, sites in tumours.items() if study and site in sites]
            chosen = np.isin(studies, at_site) if site else cancer
            if site and not chosen.any():
                continue
            used = chosen | ~cancer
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
