import pytest

from benchmarks import faults
from tests.support.hospital import Arrival, Hospital


@pytest.mark.parametrize(("workers", "count"), [(0, 5), (2, 9)], ids=["embedded", "production"])
def test_one_of_each_fault_loses_nothing(tmp_path, workers, count):
    outcome = faults.run(tmp_path, workers=workers, studies=2 * count, faults=count, seed=1)
    assert outcome.breaches == []
    assert outcome.revisions >= 2 * count


def test_the_account_notices_each_kind_of_breach(store):
    hospital = Hospital(None)
    hospital.store = store
    [one], [other] = hospital.study(1), hospital.study(1)
    hospital.acknowledge([one, other])
    patient, evidence = hospital.patients[one.StudyInstanceUID], frozenset([one.SOPInstanceUID])
    good = Arrival("1.1", one.StudyInstanceUID, patient, (9011, 1), 1, "a", evidence)
    hospital.arrivals += [good, good._replace(digest="b")]
    hospital.arrivals += [good._replace(uid="1.2", patient=("X", "Y"), evidence=frozenset("9"))]

    said = " ".join(hospital.breaches())

    for breach in ("lacks a report", "wrong patient", "another study", "two UIDs", "two contents"):
        assert said.count(breach) == 1
