"""An upstream on the official Python SDK, for progress and structured results."""

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("counter")


@server.tool()
async def count(to: int, context: Context) -> dict[str, int]:
    """Counts, and reports each step."""
    for step in range(1, to + 1):
        await context.report_progress(step, to)
    return {"counted": to}


server.run()
