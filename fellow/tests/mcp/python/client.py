"""A client on the official SDK. It carries out the plan in its argument, and prints what it saw.

The plan has `server` (a URL or a program), `mode`, `calls` (pairs of name and arguments) and
`answers`, the actions for the elicitations in turn, or null for a client that takes none.
"""

import json
import sys

import anyio
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

plan = json.loads(sys.argv[1])
questions = []


async def answer(_context, params):
    questions.append(params.message)
    action = plan["answers"].pop(0)
    return ElicitResult(action=action, content={} if action == "accept" else None)


def wire(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def main():
    target = plan["server"]
    server = target if "://" in target else StdioServerParameters(command=target)
    callback = None if plan["answers"] is None else answer
    with anyio.fail_after(120):
        async with Client(server, mode=plan["mode"], elicitation_callback=callback) as client:
            seen = {
                "version": client.protocol_version,
                "name": client.server_info.name,
                "instructions": client.instructions,
                "tools": wire(await client.list_tools())["tools"],
                "results": [wire(await client.call_tool(*call)) for call in plan["calls"]],
                "questions": questions,
            }
    print(json.dumps(seen))


anyio.run(main)
