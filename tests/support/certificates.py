"""A certificate authority for one test run, with its files."""

import trustme
from cryptography.hazmat.primitives import serialization

KEY_PASSWORD = "key-secret-71c0"


class Certificates:
    def __init__(self, folder):
        authority = trustme.CA()
        server = authority.issue_cert("127.0.0.1")  # And so not `localhost`.
        client = authority.issue_cert("client.test", common_name="flipstream")
        stranger = trustme.CA()
        key = serialization.load_pem_private_key(client.private_key_pem.bytes(), None)

        def write(name, *parts):
            (folder / name).write_bytes(b"".join(parts))
            return folder / name

        def in_pkcs8(certificate):
            """The only form of key that Kafka reads."""
            key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
            return _pem(key, serialization.NoEncryption())

        encrypted = _pem(key, serialization.BestAvailableEncryption(KEY_PASSWORD.encode()))
        self.authority = write("ca.pem", authority.cert_pem.bytes())
        self.other_authority = write("other-ca.pem", stranger.cert_pem.bytes())
        self.server = write("server.pem", in_pkcs8(server), server.cert_chain_pems[0].bytes())
        self.client = write("client.pem", client.cert_chain_pems[0].bytes())
        self.client_key = write("client.key", encrypted)


def _pem(key, encryption):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )
