"""Nothing is open without the right role."""

import re
import ssl
import subprocess

import psycopg
import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from service.actions import accounts
from service.errors import UserError
from service.settings import Settings
from service.store import audit
from service.store.tables.accounts import Role
from service.web.access import check_exposure
from service.web.app import create_app
from tests.support import web
from tests.support.programs import listening, program
from tests.support.service import Service
from tests.support.stores import new_store

OPEN = {"/health/live", "/health/ready", "/login", "/welcome/{key}", "/static"}
FOR_ADMINISTRATORS = {"/audit", "/api/v1/audit", "/api/v1/audit.csv", "/api/v1/gate/enable"}
ONES_OWN = {"/logout", "/password"}


def routes(store):
    """Each method and path, with the least role that may use it. A new route is closed here too."""
    found = [
        (method, route.path)
        for route in iter_route_contexts(create_app(store).routes)
        for method in (route.methods or {"GET"}) - {"HEAD"}
        if route.path not in OPEN
    ]
    assert len(found) > 40
    for method, path in found:
        changes = method != "GET" and path not in ONES_OWN
        least = "administrator" if path in FOR_ADMINISTRATORS else changes and "clinician"
        yield method, re.sub(r"{.+?}", "1", path.replace("{kind}", "misses")), least or "reader"


def test_every_route_needs_its_role(site):
    stranger = web.client(site)
    forger = web.client(site)
    forger.headers["Authorization"] = "Bearer forged"
    people = {role: web.client(site, role) for role in Role}
    for method, path, least in routes(site):
        for outsider in (stranger, forger):
            assert outsider.request(method, path).status_code == 401, path
        page = stranger.request(method, path, headers={"Accept": "text/html"})
        assert page.status_code == 401 or page.headers["Location"].startswith("/login"), path
        for role, person in people.items():
            status = person.request(method, path).status_code
            assert (status == 403) is not role.covers(Role(least)), (role, path, status)
            assert status != 401
            assert status < 500


def test_no_change_is_made_without_the_csrf_token(site):
    browser = web.with_password(site, "administrator")
    other = web.csrf(web.client(site).get("/login"))
    own = web.csrf(browser.get("/"))
    for method, path, _ in [("POST", "/login", ""), *routes(site)]:
        for headers in ({}, {"X-CSRF-Token": other}) if method != "GET" else ():
            answer = browser.request(method, path, headers=headers)
            assert "out of date" in answer.json()["detail"], path
    assert browser.post("/api/v1/gate/enable", headers={"X-CSRF-Token": own}).status_code == 204


def test_a_login_is_no_token_and_a_link_is_neither(site):
    key = accounts.password_link(site, web.account(site, "reader"), "test").rpartition("/")[2]
    visitor = web.client(site)
    assert visitor.get("/", headers={"Authorization": f"Bearer {key}"}).status_code == 401
    assert visitor.get(f"/welcome/{web.token(site, 'reader')}").status_code == 404


def test_every_answer_has_a_strict_policy_and_stays_out_of_caches(site):
    for person, path in ((None, "/login"), (None, "/"), ("reader", "/"), ("reader", "/absent")):
        headers = web.client(site, person).get(path).headers
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"


def test_static_files_lead_nowhere_else(site):
    visitor = web.client(site)
    assert visitor.get("/static/base.css").status_code == 200
    assert visitor.get("/static/%2e%2e/app.py").status_code == 401


def test_an_oversized_body_is_refused(site):
    answer = web.client(site, "clinician").post("/api/v1/studies/1/edits", content=bytes(2 << 20))
    assert answer.status_code == 413


def test_health_needs_no_login_and_means_that_work_can_be_done(site):
    visitor = web.client(site)
    assert visitor.get("/health/live").status_code == 200
    ready = visitor.get("/health/ready")
    assert ready.status_code == 503
    assert "No worker" in ready.json()["problems"][0]
    assert "colosight_" in web.client(site, "reader").get("/metrics").text


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7", "colosight.example"])
def test_a_network_address_needs_tls_or_a_proxy(host):
    with pytest.raises(UserError, match="without encryption"):
        check_exposure(Settings(http_host=host))
    check_exposure(Settings(http_host=host, web={"proxies": ["192.0.2.1"]}))


def test_behind_a_proxy_other_machines_get_only_the_health_checks(tmp_path):
    app = create_app(new_store(tmp_path, web={"proxies": ["192.0.2.1"]}))
    proxy, other = (TestClient(app, client=(host, 1)) for host in ("192.0.2.1", "192.0.2.2"))
    assert (proxy.get("/login").status_code, other.get("/login").status_code) == (200, 403)
    assert other.get("/health/live").status_code == 200


def test_without_its_database_it_asks_for_a_retry(serve, postgres):
    store = serve(database_url=(url := postgres.new_database()))
    reader, (server, _, name) = web.client(store, "reader"), url.rpartition("/")
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
    paths = ("/health/live", "/health/ready", "/api/v1/studies")
    assert [reader.get(path).status_code for path in paths] == [200, 503, 503]


def test_sign_on_is_trusted_only_from_the_proxy(serve):
    store = serve(web={"proxies": ["127.0.0.2"], "proxy_user_header": "Remote-User"})
    web.account(store, "reader")
    headers = {"Remote-User": "Reader", "X-Forwarded-For": "198.51.100.1, 192.0.2.9"}
    proxy = web.client(store, source="127.0.0.2")
    assert web.client(store).get("/", headers=headers).status_code == 401
    assert proxy.get("/").status_code == 401
    assert proxy.get("/", headers={"Remote-User": "nobody"}).status_code == 403
    assert proxy.get("/", headers=headers).status_code == 200
    assert proxy.post("/logout", headers=headers).status_code == 403
    seen = next(audit.entries(store))
    assert (seen.who, seen.address) == ("reader", "192.0.2.9")


def test_serve_speaks_https_and_prints_a_link_that_makes_the_first_account(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([program("openssl"), *request.split(), *names], check=True, capture_output=True)
    with Service(tmp_path, tls={"http": True, "certificate": certificate, "key": key}) as service:
        link = service.wait_for(
            lambda: re.search(r"https://\S+/welcome/\S+", service.log.read_text())
        )
        service.wait_for(lambda: listening(service.settings.http_port))
        visitor = web.client(service.store, verify=ssl.create_default_context(cafile=certificate))
        made = web.submit(visitor, link[0], name="Ana", password=web.PASSWORD, again=web.PASSWORD)
        assert {"secure", "httponly"} <= set(made.headers["Set-Cookie"].split("; "))
        assert visitor.get("/audit").status_code == 200
        assert visitor.get("/", params={"q": "Secretname"}).status_code == 200
        assert "Secretname" not in service.log.read_text()
