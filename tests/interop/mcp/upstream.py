"""An upstream on the official Python SDK, for progress and structured results."""

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("counter")


@server.tool()
async def count(to: int, context: Context) -> dict[str, int]:
    """Counts, and reports each step."""
    for step in range(1, to + 1):
        await context.report_progress(step, to)
    return {"counted": to}


@server.tool()
async def test_tool_with_progress(context: Context) -> dict[str, int]:
    """The conformance suite calls this by name."""
    return await count(3, context)


server.run()
