from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import func, select

from service.store import jobs
from service.store.jobs import LeaseLostError, Priority
from service.store.tables.base import now
from service.store.tables.work import Job, JobKind, Queue


def ask(store, *subjects, kind=JobKind.ANALYSE, **options):
    with store.write() as session:
        for subject in subjects:
            jobs.request(session, kind, subject, **options)


def claim(store, worker="one", seconds=60, batch=8):
    with store.write() as session:
        return jobs.claim(session, Queue.ANALYSIS, worker, seconds, batch)


def subjects(claimed):
    return [int(job.subject) for job in claimed]


def test_live_captures_go_before_pushed_ones_clips_and_backfill(any_store):
    ask(any_store, 1, priority=Priority.BACKGROUND)
    ask(any_store, 2, 3, kind=JobKind.CLIP, priority=Priority.CLIP)
    ask(any_store, 4, 5)
    ask(any_store, 6, priority=Priority.LIVE)

    assert [subjects(claim(any_store)) for _ in range(6)] == [[6], [4, 5], [2], [3], [1], []]


def test_job_waits_for_its_due_time_which_asking_again_moves(any_store):
    ask(any_store, 1, due_at=now() + timedelta(hours=1))
    assert claim(any_store) == []
    ask(any_store, 1)
    assert subjects(claim(any_store)) == [1]


def test_result_commits_only_under_the_current_lease(any_store):
    ask(any_store, 1)
    overtaken = claim(any_store, "slow", seconds=-1)
    current = claim(any_store, "other")

    with pytest.raises(LeaseLostError), any_store.write() as session:
        jobs.finish(session, overtaken)
    with any_store.write() as session:
        jobs.finish(session, current)
        assert session.scalar(select(func.count(Job.id))) == 0


def test_request_during_a_run_causes_another_run(any_store):
    ask(any_store, 1)
    running = claim(any_store)
    ask(any_store, 1)
    assert claim(any_store) == []
    with any_store.write() as session:
        jobs.finish(session, running)

    assert subjects(claim(any_store)) == [1]


def test_request_during_a_run_outranks_the_runs_own_delay(any_store):
    ask(any_store, 1)
    [running] = claim(any_store)
    ask(any_store, 1)
    with any_store.write() as session:
        jobs.again(session, running, now() + timedelta(hours=1))

    assert subjects(claim(any_store)) == [1]


def test_captures_of_a_crashed_batch_are_retried_alone(any_store):
    ask(any_store, 1, 2)
    claim(any_store, "dead")
    with any_store.write() as session:
        jobs.release(session, "dead")
    ask(any_store, 3, 4)

    assert [subjects(claim(any_store)) for _ in range(3)] == [[1], [2], [3, 4]]


def test_workers_that_claim_together_never_share_a_job(any_store):
    ask(any_store, *range(200))

    def drain(worker):
        taken = []
        while claimed := claim(any_store, worker, batch=3):
            taken += subjects(claimed)
        return taken

    with ThreadPoolExecutor(4) as pool:
        taken = [subject for share in pool.map(drain, "abcd") for subject in share]
    assert sorted(taken) == list(range(200))
