"""Ask for past examinations to be replayed through the weights in force."""

from sqlalchemy import func, select

from service.errors import UserError
from service.store import jobs, site
from service.store.database import Store
from service.store.replays import studies_to_replay
from service.store.tables.studies import Edit
from service.store.tables.work import Job, JobKind


def start_replay(store: Store, who: str) -> tuple[bool, int]:
    """Whether this began it, and how many examinations remain."""
    with store.write() as session:
        if not (weights := site.get(session, site.WEIGHTS)):
            raise UserError("No weights are in force yet. Start `colosight serve` first.")
        job = session.scalar(select(Job).filter_by(kind=JobKind.REPLAY, subject=weights))
        done = (job.progress or {}).get("after", 0) if job else 0
        waiting = studies_to_replay(weights, done).subquery()
        remaining = session.scalar(select(func.count()).select_from(waiting)) or 0
        if remaining and not job:
            jobs.request(session, JobKind.REPLAY, weights, priority=jobs.Priority.BACKGROUND)
            session.add(Edit(who=who, what=f"Began a replay through weights {weights[:12]}."))
        return not job, remaining
