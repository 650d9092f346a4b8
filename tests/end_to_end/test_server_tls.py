"""TLS to a PostgreSQL and a Redis that speak nothing else."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from kombu.exceptions import OperationalError

from colosight.options import open_store
from service.errors import UserError
from service.settings import Settings
from tests.support.certificates import Authority
from tests.support.hospital import Hospital
from tests.support.programs import free_port, listening, program, wait_for
from tests.support.servers import Postgres
from workers.app import make_app


@contextmanager
def tls_postgres(tls):
    with Postgres("-F") as server:
        url = server.new_database()
        server.stop()
        for source, name in ((tls["certificate"], "server.crt"), (tls["key"], "server.key")):
            shutil.copy(source, server.folder / name)
            shutil.chown(server.folder / name, server.folder.owner())
        (server.folder / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust\n")
        server.options += ("-l",)
        server.start()
        yield url


@contextmanager
def tls_redis(tls):
    port = free_port()
    options = {"port": 0, "tls-port": port, "bind": "127.0.0.1", "save": "", "requirepass": "pw"}
    options |= {"tls-cert-file": tls["certificate"], "tls-key-file": tls["key"]}
    options |= {"tls-auth-clients": "no"}
    arguments = [str(part) for name, value in options.items() for part in (f"--{name}", value)]
    with subprocess.Popen([program("redis-server"), *arguments], stdout=subprocess.DEVNULL) as run:
        try:
            wait_for(lambda: listening(port))
            yield f"rediss://:pw@127.0.0.1:{port}/0"
        finally:
            run.kill()


@contextmanager
def servers(signer, host, trusted):
    tls = signer.settings(host=host)
    with ExitStack() as stack:
        database, broker = (stack.enter_context(s(tls)) for s in (tls_postgres, tls_redis))
        yield {
            "database_url": f"{database}?sslmode=verify-full&sslrootcert={trusted.certificate}",
            "broker_url": f"{broker}?ssl_ca_certs={trusted.certificate}",
        }


def test_study_is_reported_over_tls_to_both(tmp_path):
    authority = Authority(tmp_path / "tls")
    with (
        servers(authority, "IP:127.0.0.1", authority) as urls,
        Hospital(tmp_path, workers=1, **urls) as hospital,
    ):
        hospital.send(hospital.study())
        hospital.settle()
        assert hospital.breaches() == []
        assert ":pw@" not in hospital.logs()


@pytest.mark.parametrize("fault", ["another authority", "another host"])
def test_server_with_the_wrong_certificate_is_not_used(tmp_path, fault):
    trusted = Authority(tmp_path / "trusted")
    signer = Authority(tmp_path / "other") if fault == "another authority" else trusted
    host = "DNS:elsewhere.invalid" if fault == "another host" else "IP:127.0.0.1"
    with servers(signer, host, trusted) as urls:
        settings = Settings(data_dir=tmp_path / "site", **urls)
        with pytest.raises(UserError, match="certificate"):
            open_store(settings)
        with pytest.raises(OperationalError, match="certificate verify failed"):
            make_app(settings, print).connection_for_write().ensure_connection(max_retries=0)
