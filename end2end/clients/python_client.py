"""The official Python client, driven by clients.js: one line of JSON in, one out."""

import json
import os
import sys

import anyio
import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client


async def main(url, mode):
    headers = {"Authorization": f"Bearer {os.environ['GATEHOUSE_TOKEN']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=30) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        say(client.protocol_version)
        async for line in anyio.wrap_file(sys.stdin):
            request = json.loads(line)
            say(await call(client, **request) if request else plain(await client.list_tools())["tools"])


async def call(client, name, args, cancelOnProgress=False):
    progress = []

    async def on_progress(value, _total, _message):
        progress.append(value)
        if cancelOnProgress:
            scope.cancel()

    with anyio.CancelScope() as scope:
        try:
            return {**plain(await client.call_tool(name, args, progress_callback=on_progress)), "progress": progress}
        except MCPError as error:
            return {"code": error.code, "message": error.message}
    return {"cancelled": True}


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)


def say(value):
    print(json.dumps(value), flush=True)


anyio.run(main, *sys.argv[1:])
