"""A real PostgreSQL and a real Redis on loopback, each in a folder of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import redis

from tests.support.programs import free_port, listening, program, wait_for


class Postgres:
    def __init__(self, *options):
        self.port = free_port()
        self.options = options
        self.folder = Path(tempfile.mkdtemp(prefix="colosight-postgres-"))
        # PostgreSQL won't run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        self.bin = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).parent
        if self.user:
            shutil.chown(self.folder, self.user)
        initdb = [self.bin / "initdb", "-U", "colosight", "-E", "UTF8", "--no-sync", self.folder]
        subprocess.run(initdb, user=self.user, cwd="/", check=True, capture_output=True)

    def start(self):
        command = [self.bin / "postgres", "-D", self.folder, "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen(
            [*command, "-h", "127.0.0.1", *self.options],
            user=self.user,
            cwd="/",
            stderr=subprocess.DEVNULL,
        )
        ready = [self.bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        wait_for(lambda: subprocess.run(ready).returncode == 0)

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def new_database(self):
        name, server = f"t{uuid.uuid4().hex}", f"postgresql://colosight@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Redis:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        command = [program("redis-server"), "--port", str(self.port), "--bind", "127.0.0.1"]
        self.process = subprocess.Popen([*command, "--save", ""], stdout=subprocess.DEVNULL)
        wait_for(lambda: listening(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def flush(self):
        with redis.Redis(port=self.port) as client:
            client.flushall()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
