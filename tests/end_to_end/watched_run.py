"""A day at a site, good and bad, with each of its processes under strace. See test_privacy.py."""

import json
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from pydicom.encaps import encapsulate

from service.actions import accounts
from service.store.tables.accounts import Role
from tests.support import service
from tests.support.hospital import Hospital
from tests.support.programs import program


def live_a_day(hospital):
    site, folder = hospital.service, hospital.folder
    hospital.send(good := hospital.study(4))
    identifier, name = hospital.patients[good[0].StudyInstanceUID]

    damaged, odd, nameless = hospital.study(3)
    damaged.PixelData = encapsulate([name.encode() * 2])
    odd.add_new("PatientBirthDate", "LO", identifier)
    odd.add_new("InstanceNumber", "LO", name)
    del nameless.StudyInstanceUID
    site.push([damaged, odd])
    service.storescu(site.dicom_port, service.save([nameless], folder / "refused"))
    first, stranger = hospital.study(2)
    stranger.PatientID, stranger.PatientName = identifier, name
    site.push([first, stranger])

    hospital.settle()
    answer, hospital.pacs.answer = hospital.pacs.answer, lambda _: 0xA700
    site.push(hospital.study(1))
    site.wait_for(lambda: hospital.pacs.offered)
    hospital.pacs.answer = answer

    (folder / "lab.csv").write_text(
        f"patient_id,procedure_date,histology\n{identifier},2025-03-14,?"
    )
    site.run("pathology", "import", folder / "lab.csv", check=False)
    accounts.add_account(hospital.store, "reader", Role.ADMINISTRATOR, "test")
    login = {"Authorization": f"Bearer {accounts.new_token(hospital.store, 'reader', 'test')}"}

    def get(path):
        build_opener(ProxyHandler({})).open(Request(site.url + path, headers=login)).close()

    for path in ("/health/ready", "/metrics", f"/?q={identifier}", "/studies/1"):
        get(path)
    with pytest.raises(HTTPError):
        get(f"/studies/{identifier}")
    hospital.settle()


def main(folder, workers):
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    # -D: the traced program stays our own child.
    options = ["-D", "-ff", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-o", f"{folder}/trace"]
    service.COLOSIGHT[:0] = [program("strace"), *options]
    with Hospital(folder, workers, log_level="debug", log_json=True) as hospital:
        live_a_day(hospital)
        peers = [hospital.pacs, *([hospital.postgres, hospital.redis] if workers else [])]
        for process in (*hospital.workers, hospital.service):
            assert process.stop() == 0
    print(json.dumps([peer.port for peer in peers]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
