"""Serves FastMCP's proxy on the given port, in front of the MCP server at the given URL."""

import asyncio
import sys

from fastmcp import Client, FastMCP
from fastmcp.server import create_proxy


async def main(port: int, url: str) -> None:
    # A client that is already connected is shared by all requests, which is the proxy's fastest form.
    async with Client(url) as upstream:
        server = FastMCP("proxy")
        server.mount(create_proxy(upstream), namespace="shop_")
        await server.run_async(
            transport="http",
            host="127.0.0.1",
            port=port,
            stateless_http=True,
            json_response=True,
            show_banner=False,
            log_level="error",
        )


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
