"""Serves FastMCP's proxy on the given port, in front of a no-op server in the same process."""

import sys

from fastmcp import FastMCP
from fastmcp.server import create_proxy


def get(id: int) -> dict[str, str]:
    return {"served": f"/items/{id}"}


def main(port: int) -> None:
    upstream = FastMCP("upstream")
    upstream.tool(get, name="shop__get")
    create_proxy(upstream).run(
        transport="http",
        host="127.0.0.1",
        port=port,
        stateless_http=True,
        json_response=True,
        show_banner=False,
        log_level="error",
    )


if __name__ == "__main__":
    main(int(sys.argv[1]))
