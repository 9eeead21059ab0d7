// REST and MCP with one credential.

import assert from "node:assert/strict";

export function clientOf(url, credential) {
  async function send(method, path, body, headers) {
    const response = await fetch(url + path, {
      method,
      headers: { authorization: `Bearer ${credential}`, "content-type": "application/json", ...headers },
      body: body && JSON.stringify(body),
    });
    const text = await response.text();
    return { status: response.status, text, json: text.startsWith("{") || text.startsWith("[") ? JSON.parse(text) : {} };
  }
  async function expect(method, path, body) {
    const { status, text, json } = await send(method, path.startsWith("/v1/") ? path : `/api/v1${path}`, body);
    assert.ok(status < 300, `${method} ${path}: ${status} ${text}`);
    return json;
  }
  return {
    at: (other) => clientOf(other, credential),
    get: (path) => expect("GET", path),
    post: (path, body = {}) => expect("POST", path, body),
    async all(path) {
      const found = [];
      for (let page = 1, more = true; more; page++) {
        const { results, next } = await this.get(`${path}?page_size=1000&page=${page}`);
        found.push(...results);
        more = next;
      }
      return found;
    },
    /** `outcome` is "ok", the code of a refusal, or the HTTP status. */
    async call(name, args = {}) {
      const message = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: args } };
      const { status, json } = await send("POST", "/mcp", message, { "mcp-protocol-version": "2025-11-25" });
      const refusal = json.result?._meta?.["gatehouse/refusal"];
      return { outcome: refusal?.code ?? (json.result ? "ok" : status), approval: refusal?.approval_id };
    },
  };
}

/** A plan of one step that calls each of the tools once, with the id from its input and the call's number. */
export function plan(name, tools, more = {}) {
  const call = (tool, place) => ({ toolCalls: [{ server: "crm", tool, args: { id: `{{event.data.id}}-${place}` } }] });
  const step = {
    id: "work",
    provider: "simulated",
    model: "scripted",
    instructions: "Work.",
    tools: [...new Set(tools)].map((tool) => ({ server: "crm", tool, allowAdditionalArgs: true })),
    simulation: { responses: [...tools.map(call), { text: "Done." }] },
  };
  const heading = { apiVersion: "openagentix.io/v1alpha1", kind: "AgentPipeline", name, version: "1.0.0", owner: "tests" };
  return { source: `---\n${JSON.stringify({ ...heading, ...more, agents: [step] }, null, 1)}\n---\n` };
}
