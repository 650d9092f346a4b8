import json

import pytest
from typer.testing import CliRunner

from colosight.commands import gate, lesion, pathology
from service.errors import UserError
from tests.support.evidence import examine, open_gate, shot, shown, tally
from tests.support.studies import finding


@pytest.fixture
def run(store):
    def run(module, *arguments):
        line = [*map(str, arguments), "--data-dir", str(store.settings.data_dir)]
        result = CliRunner().invoke(module.app, line, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_status_keeps_its_json_contract_and_says_why_in_words(store, run):
    assert json.loads(run(gate, "status", "--json"))["strata"] == []
    open_gate(store, 42)
    document = json.loads(run(gate, "status", "--json"))
    expected = {"light": "white", "open": False, "patients": 42, "misses": 0, "npv": 1.0}
    assert document["enabled"] is False
    assert expected.items() <= document["strata"][0].items()

    assert "No gate is open" in run(gate, "enable", "--by", "head of unit")
    text = run(gate, "status")
    assert "enabled by head of unit" in text
    assert "if all are called right: 1." in text
    assert "demonstration model, not trained on pathology" in text
    run(gate, "suspend")
    assert "suspended" in run(gate, "status")


def test_waiting_jar_is_settled_from_the_command_line(store, run, tmp_path):
    examine(store, "A", shot(finding()), shot(finding(look=1)))
    (file := tmp_path / "lab.csv").write_text("accession,histology\nA,see comment\n")
    assert json.loads(run(pathology, "import", file, "--json"))["counts"]["waiting"] == 1
    assert "It fits lesions 1, 2." in run(pathology, "waiting")
    run(pathology, "assign", 1, 2)
    run(pathology, "correct", 1, "SSL")
    assert tally(store) == (1, 1)
    assert "P-A" in run(gate, "cases", 1)
    assert "serrated, was see comment" in run(pathology, "show", "A")


def test_refused_row_fails_the_import_after_the_others_are_stored(store, run, tmp_path):
    examine(store, "A")
    (file := tmp_path / "lab.csv").write_text("accession,histology\n,HP\nA,TA\n")
    with pytest.raises(UserError, match="refused: 1"):
        run(pathology, "import", file)
    assert tally(store) == (1, 1)


def test_date_that_reads_both_ways_names_the_option(store, run, tmp_path):
    (file := tmp_path / "lab.csv").write_text("patient_id,exam date,histology\nP,01/02/2026,HP\n")
    with pytest.raises(UserError, match="--dates day-first"):
        run(pathology, "import", file)
    assert "1 " in run(pathology, "import", file, "--dates", "day-first").partition("Rows:")[2]


def test_site_size_and_exclusions_are_entered_by_command(store, run):
    study = examine(store, "A", shot(finding(), comments=""))
    assert "It measures 3.5 mm." in run(lesion, "set", "A", 1, "--site", "Rectum", "--size", "3,5")
    assert shown(store, study).lesions[0].verdict.candidate
    assert "Lynch syndrome, under 18" in run(lesion, "exclude", "A", "lynch", "under-18")
    assert "No exclusion" in run(lesion, "exclude", "A", "none")
    with pytest.raises(UserError, match="unclear"):
        run(lesion, "set", "A", 1, "--site", "left colon")
