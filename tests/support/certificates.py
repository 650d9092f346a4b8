"""A throwaway certificate authority, and certificates that it signs."""

import ssl
import subprocess

from tests.support.programs import program


class Authority:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.certificate, self.key = self._make("authority", "-addext", "keyUsage=keyCertSign")

    def settings(self, name="node", host="IP:127.0.0.1"):
        """The `tls` settings of a node that this authority vouches for, and that trusts it."""
        certificate, key = self._make(
            name,
            *("-CA", self.certificate, "-CAkey", self.key),
            *("-addext", f"subjectAltName={host}", "-addext", "basicConstraints=CA:FALSE"),
        )
        return {"certificate": certificate, "key": key, "authorities": self.certificate}

    def server(self, host="IP:127.0.0.1", *, client_certificates=False):
        own = self.settings("server", host)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.certificate)
        context.load_cert_chain(own["certificate"], own["key"])
        context.verify_mode = ssl.CERT_REQUIRED if client_certificates else ssl.CERT_NONE
        return context

    def _make(self, name, *options):
        files = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        command = [program("openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={name}"]
        curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        outputs = ["-out", files[0], "-keyout", files[1]]
        subprocess.run([*command, *curve, *outputs, *options], check=True, capture_output=True)
        return files
