"""How every client proves who it is, and checks who it is talking to.

MQTT shares the TLS half, so the Kafka libraries are imported only where they are used.
"""

import asyncio
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from streams.core.errors import FlipstreamError, SettingError
from streams.settings import Settings, option_name, variable_name

_PROBE_SECONDS = 3
_TLS_SETTINGS = ("ca_file", "cert_file", "key_file", "key_password")
_DENIALS = {
    "TopicAuthorizationFailedError": "topic",
    "GroupAuthorizationFailedError": "group",
    "TransactionalIdAuthorizationFailed": "transactional id",
    "ClusterAuthorizationFailedError": "cluster",
}


class _PromptlyClosed(ssl.SSLObject):
    """Kafka does not always answer a TLS goodbye, and asyncio would wait 30 s for it."""

    def unwrap(self) -> None:
        with suppress(ssl.SSLWantReadError):
            super().unwrap()


def given_tls_setting(settings: Settings, prefix: str) -> str | None:
    """A setting that would be ignored without TLS. `prefix` is `ssl` or `mqtt`."""
    names = (f"{prefix}_{name}" for name in _TLS_SETTINGS)
    return next((_label(name) for name in names if getattr(settings, name)), None)


def tls_context(settings: Settings, prefix: str) -> ssl.SSLContext:
    """It verifies the server's certificate and host name; no setting turns that off."""
    authorities, certificate, key, password = (
        getattr(settings, f"{prefix}_{name}") for name in _TLS_SETTINGS
    )
    with _loading(authorities, f"--{prefix}-ca-file must hold certificates in PEM"):
        context = ssl.create_default_context(cafile=authorities)
    context.sslobject_class = _PromptlyClosed
    if certificate:
        needs = (
            f"--{prefix}-cert-file and --{prefix}-key-file must be a pair in PEM, and an "
            f"encrypted key needs its password in {_label(f'{prefix}_key_password')}"
        )
        with _loading(f"{certificate} with the key in {key or certificate}", needs):
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, key, password or "")
    elif key or password:
        raise SettingError(f"a private key is of no use without --{prefix}-cert-file")
    return context


@contextmanager
def _loading(what: Path | str | None, needs: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = needs if isinstance(error, ssl.SSLError) else error.strerror
        raise SettingError(f"cannot load {what}: {cause}") from None


def raise_if_tls_refused(error: BaseException | None, server: str, prefix: str) -> None:
    """One side does not accept the other's certificate."""
    if isinstance(error, ssl.SSLCertVerificationError):
        raise FlipstreamError(
            f"the certificate of {server} is not trusted ({error.verify_message.rstrip('.')}); "
            f"give its authority in --{prefix}-ca-file, and use a host name that it lists"
        ) from None
    if reason := _certificate_alert(error):
        raise FlipstreamError(
            f"{server} wants a client certificate that it trusts ({reason}); "
            f"give one with --{prefix}-cert-file and --{prefix}-key-file"
        ) from None


def _certificate_alert(error: BaseException | None) -> str | None:
    """The TLS alert by which a server turned down our certificate, or our lack of one."""
    reason = getattr(error, "reason", None) or ""
    return reason if re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA|HANDSHAKE)", reason) else None


def _label(name: str) -> str:
    if name.endswith("password"):
        return f"{option_name(name)}-file or {variable_name(name)}"
    return option_name(name)


def _protocol(settings: Settings) -> str:
    """Only an explicit SASL_PLAINTEXT sends credentials without TLS, and none are ignored."""
    tls_setting = given_tls_setting(settings, "ssl")
    has_mechanism = settings.sasl_mechanism != Settings.sasl_mechanism
    has_sasl = settings.sasl_username or settings.sasl_password or has_mechanism
    implied = "SASL_SSL" if has_sasl else "SSL" if tls_setting else "PLAINTEXT"
    protocol = settings.security_protocol or implied
    ignored = None if protocol.endswith("SSL") else tls_setting
    if has_sasl and not protocol.startswith("SASL"):
        ignored = "the SASL settings"
    if ignored:
        raise SettingError(f"--security-protocol {protocol} would ignore {ignored}; use {implied}")
    for name in ("sasl_username", "sasl_password"):
        if protocol.startswith("SASL") and not getattr(settings, name):
            raise SettingError(f"{protocol} needs {_label(name)}")
    return protocol


def client_options(settings: Settings) -> dict[str, Any]:
    """For aiokafka's clients."""
    protocol = _protocol(settings)
    return {
        "security_protocol": protocol,
        "ssl_context": tls_context(settings, "ssl") if protocol.endswith("SSL") else None,
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_plain_username": settings.sasl_username,
        "sasl_plain_password": settings.sasl_password,
    }


def faust_options(settings: Settings) -> dict[str, Any]:
    import faust

    context = client_options(settings)["ssl_context"]
    if not settings.sasl_username:
        return {"ssl_context": context}
    credentials = faust.SASLCredentials(
        username=settings.sasl_username,
        password=settings.sasl_password,
        ssl_context=context,
        mechanism=settings.sasl_mechanism,
    )
    return {"broker_credentials": credentials}


async def raise_if_turned_away(settings: Settings) -> None:
    """After a failure to connect, name its cause if trying again cannot help.

    aiokafka only logs the cause, so this connects once more. A connection that is merely closed
    proves nothing, as a broker that is restarting does the same.
    """
    from aiokafka.conn import collect_hosts

    hosts = collect_hosts(settings.broker)
    await asyncio.gather(*(_diagnose(settings, host, port) for host, port, _ in hosts))


async def _diagnose(settings: Settings, host: str, port: int) -> None:
    from aiokafka import errors

    server, options = f"Kafka at {host}:{port}", client_options(settings)
    protocol = options["security_protocol"]
    error = await _failure(host, port, options)
    if error is None:
        return
    raise_if_tls_refused(error, server, "ssl")
    if isinstance(error, errors.SaslAuthenticationFailed):
        raise FlipstreamError(
            f"{server} refuses the password of {settings.sasl_username!r} under "
            f"{settings.sasl_mechanism}; check the password, --sasl-username and --sasl-mechanism"
        )
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        raise FlipstreamError(
            f"{server} does not offer {settings.sasl_mechanism}; choose another --sasl-mechanism"
        )
    if isinstance(error, errors.IllegalSaslStateError):
        raise FlipstreamError(f"{server} does not use SASL; leave out the user and password")
    if isinstance(error, _NeedsSasl):
        raise FlipstreamError(
            f"{server} needs a user; give --sasl-username, and {_label('sasl_password')}"
        )
    # Try with TLS if we had none, and the other way round. No credentials go with either.
    if protocol.endswith("SSL"):
        if isinstance(await _failure(host, port, {}), _NeedsSasl | None):
            raise FlipstreamError(
                f"{server} does not use TLS; use its TLS port or, to send everything in the "
                f"clear, --security-protocol {protocol.replace('SSL', 'PLAINTEXT')}"
            )
    else:
        secure = {"security_protocol": "SSL", "ssl_context": tls_context(settings, "ssl")}
        error = await _failure(host, port, secure)
        is_tls = isinstance(error, ssl.SSLCertVerificationError) or _certificate_alert(error)
        if is_tls or isinstance(error, _NeedsSasl | None):
            raise FlipstreamError(f"{server} needs TLS; use --security-protocol SSL or SASL_SSL")


class _NeedsSasl(Exception):
    """The broker is ready for a handshake that we were not told to make."""


async def _failure(host: str, port: int, options: dict[str, Any]) -> BaseException | None:
    """What goes wrong, at its root, with one connection."""
    from aiokafka import errors
    from aiokafka.conn import create_conn
    from aiokafka.protocol.admin import SaslHandShakeRequest

    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            connection = await create_conn(host, port, **options)
            with suppress(errors.KafkaError):
                try:
                    # Kafka calls this illegal unless it is still waiting for a user.
                    answer = await connection.send(SaslHandShakeRequest("PLAIN"))
                finally:
                    connection.close()
                if answer.error_code != errors.IllegalSaslStateError.errno:
                    return _NeedsSasl()
    except (OSError, errors.KafkaError) as error:
        return error.__cause__ or error
    return None


def raise_if_denied(error: BaseException) -> None:
    """Trying again cannot help where Kafka has denied us a right."""
    if kind := _DENIALS.get(type(error).__name__):
        names = [n for arg in error.args for n in (sorted(arg) if type(arg) is set else [arg])]
        # aiokafka gives the names bare, at the end of a sentence, or not at all.
        listed = ", ".join(str(name).rpartition(" ")[2] for name in names)
        what = f"the {kind} {listed}" if listed else f"a {kind}"
        raise FlipstreamError(
            f"Kafka denies us a right on {what}; grant the ACLs in docs/security.md"
        ) from None
    if cause := error.__cause__ or error.__context__:
        raise_if_denied(cause)
