// The upstream for the suite's server scenarios. It speaks one era only, and shares no code with Gatehouse.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { inputSchemas, makeOffers, promptArguments, readResource, resources, template } from "./offers.js";
import { LEGACY, MODERN } from "./suite.js";

const KEY = "io.modelcontextprotocol/";
const NEEDS = { "elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots" };
const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { listChanged: true, subscribe: true },
  completions: {},
  logging: {},
};

/** Ends a handler with this reply. */
class Early {
  constructor(reply) {
    this.reply = reply;
  }
}

function fail(code, message, data) {
  throw new Early({ error: { code, message, data } });
}

export async function startFixture(revision) {
  const [offers, streams, awaited, states] = [makeOffers(), new Set(), new Map(), new Map()];
  const isModern = revision === MODERN;
  let [session, logLevel] = [{}, undefined];

  const described = (name) => ({ name, description: name.replaceAll("_", " ") });
  const named = (list, name) => offers[list][name] ?? fail(-32602, `there is no ${name}`);
  const methods = {
    "tools/list": () => ({
      tools: Object.keys(offers.tools).map((name) => ({
        ...described(name),
        inputSchema: { type: "object", ...inputSchemas[name] },
      })),
    }),
    "prompts/list": () => ({
      prompts: Object.keys(offers.prompts).map((name) => ({
        ...described(name),
        arguments: (promptArguments[name] ?? []).map((name) => ({ name, required: true })),
      })),
    }),
    "resources/list": () => ({ resources: Object.keys(resources).map((uri) => ({ uri, ...described(uri) })) }),
    "resources/templates/list": () => ({ resourceTemplates: [template] }),
    "tools/call": (params, call) => named("tools", params.name)(params.arguments, call),
    "prompts/get": async (params, call) => ({
      messages: (await named("prompts", params.name)(params.arguments, call)).map((content) => ({
        role: "user",
        content,
      })),
    }),
    "resources/read": ({ uri }) => ({
      contents: [{ uri, ...(readResource(uri) ?? fail(isModern ? -32602 : -32002, "Resource not found", { uri })) }],
    }),
    "completion/complete": ({ argument }) => ({ completion: { values: [`${argument.value}ing`] } }),
    ...(isModern
      ? { "server/discover": () => ({ supportedVersions: [MODERN], capabilities: CAPABILITIES }) }
      : {
          initialize(params) {
            session = params.capabilities;
            return {
              protocolVersion: LEGACY,
              capabilities: CAPABILITIES,
              serverInfo: { name: "fixture", version: "1" },
            };
          },
          "logging/setLevel": (params) => ((logLevel = params.level), {}),
          "resources/subscribe": () => ({}),
          "resources/unsubscribe": () => ({}),
        }),
  };

  function callFor({ _meta = {}, inputResponses, requestState }, send) {
    const capabilities = isModern ? _meta[`${KEY}clientCapabilities`] : session;
    const earlier =
      requestState === undefined ? {} : (states.get(requestState) ?? fail(-32602, "unknown requestState"));
    const answers = { ...earlier, ...inputResponses };
    const notify = (method, params) => send({ method: `notifications/${method}`, params });
    return {
      offers,
      capabilities,
      announce: (method) => streams.forEach((send) => send({ method })),
      log: (level, data) => (isModern ? _meta[`${KEY}logLevel`] : logLevel) && notify("message", { level, data }),
      report: (progress) =>
        "progressToken" in _meta && notify("progress", { ...progress, progressToken: _meta.progressToken }),
      async ask(inputRequests) {
        for (const [key, request] of Object.entries(inputRequests)) {
          const needed = NEEDS[request.method];
          if (!capabilities[needed]) fail(-32021, `this needs ${needed}`, { requiredCapabilities: { [needed]: {} } });
          if (!isModern) answers[key] = await askOnTheStream(request, send);
        }
        if (Object.keys(inputRequests).every((key) => key in answers)) return answers;
        const state = randomUUID();
        states.set(state, answers);
        throw new Early({ result: { resultType: "input_required", inputRequests, requestState: state } });
      },
    };
  }

  async function askOnTheStream(request, send) {
    const id = randomUUID();
    const answered = new Promise((resolve) => awaited.set(id, resolve));
    send({ id, ...request });
    const { result, error } = await answered;
    return result ?? fail(-32603, error.message);
  }

  async function serve(request, response) {
    const { id, method, params = {}, ...reply } = request.method === "POST" ? await json(request) : {};
    const isListening = isModern ? method === "subscriptions/listen" : request.method === "GET";
    if (!isListening && (id === undefined || !method)) {
      awaited.get(id)?.(reply);
      return response.writeHead(202).end();
    }
    response.writeHead(200, { "Content-Type": "text/event-stream" }).flushHeaders();
    const send = (message) => response.write(`data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`);
    if (isListening) {
      if (isModern) send({ method: "notifications/subscriptions/acknowledged", params });
      streams.add(send);
      return response.on("close", () => streams.delete(send));
    }
    try {
      const result = await (methods[method] ?? fail(-32601, `there is no ${method}`))(params, callFor(params, send));
      send({ id, result: isModern ? { resultType: "complete", ...result } : result });
    } catch (early) {
      if (!(early instanceof Early)) throw early;
      send({ id, ...early.reply });
    }
    response.end();
  }

  const server = createServer(serve).listen(0, "127.0.0.1");
  await once(server, "listening");
  return { url: `http://127.0.0.1:${server.address().port}/mcp`, stop: () => server.close().closeAllConnections() };
}
