"""A proxy that ends TLS in front of a server, as a deployment's would."""

import ssl
import subprocess
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import SocketAttribute
from anyio.streams.tls import TLSListener


@asynccontextmanager
async def tls_proxy(folder, server_port):
    """Yields its port and its self-signed certificate, which is for localhost."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)

    async def forward(client):
        async def pump(source, target):
            with suppress(anyio.BrokenResourceError, OSError):
                async for data in source:
                    await target.send(data)
            pumps.cancel_scope.cancel()

        async with (
            client,
            await anyio.connect_tcp("127.0.0.1", server_port) as server,
            anyio.create_task_group() as pumps,
        ):
            pumps.start_soon(pump, client, server)
            pumps.start_soon(pump, server, client)

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as plain, anyio.create_task_group() as tasks:
        tasks.start_soon(TLSListener(plain, context, standard_compatible=False).serve, forward)
        yield plain.extra(SocketAttribute.local_port), certificate
        tasks.cancel_scope.cancel()
