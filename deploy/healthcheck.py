"""The image's health check. It exits with 0 if the server in this container is ready.

Set BOOSTER_HEALTH_URL if the server has another port, or TLS.
"""

import os
import ssl
import sys
from http.client import HTTPException
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

DEFAULT_URL = "http://127.0.0.1:8080/health/ready"
_TIMEOUT_S = 4


def main() -> None:
    url = os.environ.get("BOOSTER_HEALTH_URL") or DEFAULT_URL
    # The certificate is for the server's public name, and the probe sends nothing secret.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False
    tls.verify_mode = ssl.CERT_NONE
    # A proxy that is set for pulling models must not get the probe.
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=tls))
    try:
        opener.open(url, timeout=_TIMEOUT_S).close()
    except (OSError, HTTPException) as error:
        sys.exit(f"{url}: {error}")


if __name__ == "__main__":
    main()
