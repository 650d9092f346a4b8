import pytest

from colosight.configuration import load_settings
from service.errors import UserError
from service.settings import Settings


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_flag_beats_variable_beats_file(tmp_path, monkeypatch):
    (tmp_path / "colosight.toml").write_text(
        'ae_title = "FILE"\ndicom_port = 1\nhttp_port = 1\n[limits]\nframes = 7\npixels = 7',
        encoding="utf-8-sig",
    )
    monkeypatch.setenv("COLOSIGHT_DICOM_PORT", "2")
    monkeypatch.setenv("COLOSIGHT_HTTP_PORT", "2")
    monkeypatch.setenv("COLOSIGHT_LIMITS__PIXELS", "8")

    settings = load_settings(http_port=3, ae_title=None)

    assert (settings.ae_title, settings.dicom_port, settings.http_port) == ("FILE", 2, 3)
    assert (settings.limits.frames, settings.limits.pixels) == (7, 8)


def test_destinations_are_addresses_or_urls(monkeypatch):
    given = "MY PACS@pacs.test:104, B@[::1]:11112,https://user:secret@pacs.test/dicom-web"
    monkeypatch.setenv("COLOSIGHT_DESTINATIONS", given)

    first, second, third = load_settings().destinations

    assert (first.ae_title, first.host, first.port) == ("MY PACS", "pacs.test", 104)
    assert second.host == "::1"
    assert third.name == "https://pacs.test/dicom-web"


def test_children_get_the_same_settings():
    settings = load_settings(
        destinations=["A@a.test:1"],
        callers=[{"ae_title": "B", "addresses": ["127.0.0.0/8"]}],
        routing={"skip_descriptions": ["egd"]},
    )
    assert Settings.model_validate_json(settings.model_dump_json()).model_dump() == (
        settings.model_dump()
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dicom_prot = 1", "dicom_prot is no setting. Did you mean dicom_port?"),
        ("dicom_port = 70000", "dicom_port: Input should be less than or equal to 65535"),
        ('ae_title = "SEVENTEEN_LETTERS"', "is no AE title"),
        ('destinations = ["pacs:104"]', "neither AET@host:port nor a DICOMweb URL"),
        ('destinations = ["A@a:1", "A@a:1"]', "two have the same name"),
        ('[callers]\nae_title = "A"', r"head each with \[\[callers\]\]"),
        ('[[callers]]\nae_title = "A"\naddresses = "::1"', r"callers\[1\].addresses: it is a list"),
        ('[[destinations]]\nurl = "http://a"\ntsl = true', "Did you mean tls?"),
        ("[limits]\nretention_days = 3", "belongs at the top of the file"),
        ('[tls]\nkey = "typo.key"', "there is no file typo.key"),
        ("[gate]\nnpv = 0.85", "gate.npv"),
        ("[gate]\naudit_one_in = 6", "gate.audit_one_in"),
        ("[tls]\ndicom = true", "TLS needs both certificate and key"),
        ('broker_url = "redis://x"', "broker_url needs database_url"),
        ("ae_title = COLOSIGHT", r"can't be read.*line 1"),
    ],
)
def test_mistake_is_named(tmp_path, text, message):
    (tmp_path / "colosight.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_settings()


def test_mistyped_variable_is_not_passed_over(monkeypatch):
    monkeypatch.setenv("COLOSIGHT_DESTINATION", "A@a:1")
    with pytest.raises(UserError, match="Did you mean destinations"):
        load_settings()


def test_error_does_not_repeat_a_password():
    with pytest.raises(UserError) as raised:
        load_settings(database_url="mysql://me:secret@db/site")
    assert "secret" not in str(raised.value)
