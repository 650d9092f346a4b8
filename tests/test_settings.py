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
        ('certificate = "ours.pem"', "It belongs in the table tls"),
        ('[[destinations]]\nurl = "http://a"\ntls = true', "isn't encrypted"),
        ('callers = [{ae_title = "A"}, {ae_title = "A", analyse = false}]', "differ in live or"),
        ("retention_days = 999999", "retention_days: Input should be less than"),
        ("quiet_seconds = inf", "quiet_seconds: Input should be less than"),
        ("quiet_seconds = -1", "quiet_seconds: Input should be greater than"),
        ("ae_title = COLOSIGHT", r"can't be read.*line 1"),
    ],
)
def test_mistake_is_named(tmp_path, text, message):
    (tmp_path / "colosight.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_settings()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("DESTINATION", "DESTINATIONS"), ("TLS_DICOM", "TLS__DICOM"), ("GATE_NPV", "GATE__NPV")],
)
def test_mistyped_variable_is_not_passed_over(monkeypatch, typed, meant):
    monkeypatch.setenv(f"COLOSIGHT_{typed}", "1")
    with pytest.raises(UserError, match=f"Did you mean COLOSIGHT_{meant}"):
        load_settings()


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("database_url", "mysql://me:secret@db/site"),
        ("database_url", "postgresql://me:top@secret@db/site"),
        ("database_url", "postgresql://me:secret/site"),
        ("broker_url", "redis://:secret/word@redis/0"),
        ("broker_url", "redis://:secret#word@redis/0"),
        ("broker_url", "redis://:secret@redis/site"),
    ],
)
def test_url_that_would_be_misread_is_refused_without_its_password(name, url):
    with pytest.raises(UserError, match=f"{name}: write it like") as raised:
        load_settings(**{name: url})
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("database", "broker"),
    [
        ("postgresql:///site?host=/run/postgresql", "redis://redis"),
        ("postgres://me@azure:a/b+%40=@[::1]:5432/site", "rediss://:a@b%2F@[::1]:1/2?ssl_x=/a@b"),
    ],
)
def test_urls_that_the_drivers_read_are_accepted(database, broker):
    settings = load_settings(database_url=database, broker_url=broker)
    assert (settings.database_url, settings.broker_url) == (database, broker)


@pytest.mark.parametrize("name", ["data_dir", "weights", "cache_dir"])
def test_folder_may_begin_at_home(tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert getattr(load_settings(**{name: "~/ours"}), name) == tmp_path / "home/ours"
