"""A server on the official SDK. With `--http` it prints its URL; otherwise it serves on stdio."""

import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ListToolsResult, ToolAnnotations
from pydantic import BaseModel


class PagedServer(MCPServer):
    async def _handle_list_tools(self, ctx, params):
        tools = (await super()._handle_list_tools(ctx, params)).tools
        start = int(params.cursor) if params and params.cursor else 0
        end = start + 3
        return ListToolsResult(tools=tools[start:end], next_cursor=str(end) if end < len(tools) else None)


class Point(BaseModel):
    x: int
    y: int = 7


server = PagedServer("python")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int = 1) -> int:
    """Adds two numbers."""
    return a + b


@server.tool(name="geometry.mirror")
def mirror(point: Point) -> Point:
    return Point(x=point.y, y=point.x)


@server.tool()
def words(text: str, limit: int | None = None) -> list[str]:
    return text.split()[:limit]


@server.tool()
def picture() -> Image:
    return Image(data=bytes([1, 2, 3]), format="png")


@server.tool()
def fail() -> str:
    raise ToolError("sold out")


@server.tool()
def header(name: str, ctx: Context) -> str:
    return ctx.headers[name]


@server.tool()
async def wait(file: str) -> None:
    Path(file).write_text("waiting")
    try:
        await anyio.sleep_forever()
    finally:
        Path(file).write_text("cancelled")


@server.tool()
async def die() -> None:
    # Over HTTP, this lets the response's stream begin.
    await anyio.sleep(0.2)
    os._exit(1)


if sys.argv[1:] == ["--http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])
else:
    server.run()
