"""A real Orthanc with DICOMweb, in a folder of its own."""

import json
import os
import shutil
import subprocess
import tempfile
import urllib.request
from io import BytesIO
from pathlib import Path

import pytest
from pydicom import dcmread

from tests.support.programs import free_port, listening, program, wait_for

DICOMWEB = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


class Orthanc:
    """`with Orthanc() as pacs`. Keywords are Orthanc's own settings. It can be restarted."""

    ae_title = "ORTHANC"

    def __init__(self, **configuration):
        self.executable = program("Orthanc")
        if not DICOMWEB.exists():
            pytest.skip("needs Orthanc's DICOMweb plugin")
        self.port, self.http_port = free_port(), free_port()
        self.address = f"{self.ae_title}@127.0.0.1:{self.port}"
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.dicomweb = f"{self.url}/dicom-web"
        self.folder = Path(tempfile.mkdtemp(prefix="colosight-orthanc-"))
        self.configuration = {
            "DicomAet": self.ae_title,
            "DicomPort": self.port,
            "HttpPort": self.http_port,
            "StorageDirectory": str(self.folder / "storage"),
            "IndexDirectory": str(self.folder / "storage"),
            "RemoteAccessAllowed": False,
            "AuthenticationEnabled": False,
            "DicomModalitiesInDatabase": True,
            "Plugins": [str(DICOMWEB)],
            "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
            **configuration,
        }

    def start(self):
        file = self.folder / "orthanc.json"
        file.write_text(json.dumps(self.configuration))
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [self.executable, file],
                env={"TCP_NODELAY": "1", **os.environ},
                stdout=log,
                stderr=log,
            )

        def ready():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return listening(self.http_port)

        wait_for(ready)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def request(self, path, body=None, method=None):
        """Call Orthanc's REST API. JSON goes and comes as Python values."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            content = reply.read()
            return json.loads(content) if "json" in reply.headers.get_content_type() else content

    def know(self, ae_title, port):
        """Let a node on loopback query, retrieve and ask for commitment, and be sent to."""
        self.request(f"/modalities/{ae_title}", [ae_title, "127.0.0.1", port], "PUT")

    def upload(self, *datasets):
        for dataset in datasets:
            dataset.save_as(file := BytesIO(), enforce_file_format=True)
            self.request("/instances", file.getvalue())

    def push(self, study_uid, ae_title):
        """Send a study by C-STORE to a node that it knows."""
        self.request(f"/modalities/{ae_title}/store", self._find("Study", study_uid))

    def count(self, study_uid=None, **query):
        return len(self._find("Instance", study_uid, **query))

    def files(self, study_uid=None, **query):
        """The Part 10 bytes of what it holds, such as `files(uid, Modality="SR")`."""
        found = self._find("Instance", study_uid, **query)
        return [self.request(f"/instances/{instance}/file") for instance in found]

    def datasets(self, study_uid=None, **query):
        return [dcmread(BytesIO(file)) for file in self.files(study_uid, **query)]

    def _find(self, level, study_uid, **query):
        query |= {"StudyInstanceUID": study_uid} if study_uid else {}
        return self.request("/tools/find", {"Level": level, "Query": query})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)
