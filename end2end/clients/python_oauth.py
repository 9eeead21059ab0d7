"""The official Python client with its own OAuth flow. It prints the address to open, and then a tool's result."""

import sys

import anyio
import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


async def open_url(url):
    print(url, flush=True)


async def main(url, name, tool):
    async with (
        httpx2.AsyncClient(auth=BrowserAuth(name, open_url=open_url), timeout=30) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        print((await client.call_tool(tool, {})).model_dump_json(by_alias=True), flush=True)


anyio.run(main, *sys.argv[1:])
