"""Allocates one server with grpcio, and prints its name. Run it from proto/."""

import sys
from pathlib import Path

import grpc


def main() -> None:
    proto, address, namespace, ca, certificate, key = sys.argv[1:]
    sys.path.append(".")
    messages, services = grpc.protos_and_services(proto)
    credentials = grpc.ssl_channel_credentials(
        root_certificates=Path(ca).read_bytes(),
        private_key=Path(key).read_bytes(),
        certificate_chain=Path(certificate).read_bytes(),
    )
    with grpc.secure_channel(
        address, credentials, [("grpc.enable_http_proxy", 0)]
    ) as channel:
        request = messages.AllocationRequest(namespace=namespace)
        print(
            services.AllocationServiceStub(channel)
            .Allocate(request, timeout=60)
            .gameServerName
        )


if __name__ == "__main__":
    main()
