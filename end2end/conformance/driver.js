// The "client" that the suite starts: a gateway before the scenario's server, and a caller who uses all that it lists.

import { MODERN, gatewayTo } from "./suite.js";

const gateway = await gatewayTo(process.argv.at(-1));
const { toolCalls } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const EXAMPLES = { number: 2, integer: 2, string: "example", boolean: true };

try {
  const { tools } = await request("tools/list", {});
  const examples = ({ properties = {}, required = [] }) =>
    Object.fromEntries(required.map((name) => [name, EXAMPLES[properties[name].type] ?? "example"]));
  for (const call of toolCalls ?? tools.map(({ name, inputSchema }) => ({ name, arguments: examples(inputSchema) }))) {
    await callTool(call, tools.find(({ name }) => name === call.name).inputSchema);
  }
  for (const { uri } of (await request("resources/list", {})).resources) await request("resources/read", { uri });
  for (const { name } of (await request("prompts/list", {})).prompts) await request("prompts/get", { name });
} finally {
  await gateway.stop();
}

/** Accepts each form as it is filled in by default. */
async function callTool(call, { properties = {} }) {
  const mirrored = Object.entries(properties)
    .filter(([name, property]) => property["x-mcp-header"] && (call.arguments[name] ?? null) !== null)
    .map(([name, property]) => [`Mcp-Param-${property["x-mcp-header"]}`, encoded(call.arguments[name])]);
  const send = (more) => request("tools/call", { ...call, ...more }, Object.fromEntries(mirrored));
  let result = await send({});
  while (result?.resultType === "input_required") {
    const responses = Object.entries(result.inputRequests).map(([key, { params }]) => {
      const fields = Object.entries(params.requestedSchema.properties);
      const content = Object.fromEntries(fields.map(([name, field]) => [name, field.default ?? EXAMPLES[field.type]]));
      return [key, { action: "accept", content }];
    });
    result = await send({ inputResponses: Object.fromEntries(responses), requestState: result.requestState });
  }
}

async function request(method, params, headers = {}) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": { elicitation: {}, sampling: {}, roots: {} },
  };
  const response = await fetch(`${gateway.url}/mcp`, {
    method: "POST",
    headers: {
      ...headers,
      Authorization: gateway.authorization,
      "MCP-Protocol-Version": MODERN,
      "Mcp-Method": method,
      "Mcp-Name": encoded(params.name ?? params.uri ?? ""),
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } }),
  });
  return (await response.json()).result;
}

function encoded(value) {
  return `=?base64?${Buffer.from(String(value)).toString("base64")}?=`;
}
