// What the fixture offers: the tools, prompts and resources that the suite's scenarios describe.
//
// A handler gets its arguments and a `call`, whose `ask` and `log` work in whichever era the server speaks.

import { setTimeout as sleep } from "node:timers/promises";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

const text = (text) => ({ type: "text", text });
const image = { type: "image", data: PNG, mimeType: "image/png" };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Embedded text." } });
const saying = (...content) => ({ content });
const told = (answers) => saying(text(`state-ok: ${JSON.stringify(answers)}`));

const form = (message, properties) => ({
  method: "elicitation/create",
  params: { message, requestedSchema: { type: "object", properties } },
});
const field = (name, type = "string") => form(`What is your ${name}?`, { [name]: { type } });
const sample = (prompt) => ({
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 },
});
const roots = { method: "roots/list", params: {} };
const asking = (requests) => async (_, call) => told(await call.ask(requests));

const options = ["option1", "option2", "option3"];
const titled = ["value1", "value2"].map((value) => ({ const: value, title: `Title of ${value}` }));

async function inSteps(step) {
  for (const done of [0, 50, 100]) {
    step(done);
    await sleep(20);
  }
  return saying(text("Done."));
}

/** Adds the entry or takes it away, so that the list really changes. */
const toggling = (list, name, entry) => (_, call) => {
  const entries = call.offers[list];
  if (name in entries) delete entries[name];
  else entries[name] = entry;
  call.announce(`notifications/${list}/list_changed`);
  return saying(text("Changed."));
};

export function makeOffers() {
  const simple = () => saying(text("This is a simple text response for testing."));
  const logging = (_, call) => inSteps((done) => call.log("info", `${done}% done`));
  const tools = {
    test_simple_text: simple,
    test_image_content: () => saying(image),
    test_audio_content: () => saying({ type: "audio", data: WAV, mimeType: "audio/wav" }),
    test_embedded_resource: () => saying(embedded("test://embedded-resource")),
    test_multiple_content_types: () => saying(text("Several types:"), image, embedded("test://mixed-content-resource")),
    test_error_handling: () => ({ ...saying(text("This tool always fails.")), isError: true }),
    test_tool_with_progress: (_, call) => inSteps((progress) => call.report({ progress, total: 100 })),
    test_tool_with_logging: logging,
    test_logging_tool: logging,
    test_sampling: async ({ prompt }, call) => told(await call.ask({ reply: sample(prompt) })),
    test_elicitation: async ({ message }, call) =>
      told(await call.ask({ user: form(message, { username: { type: "string" }, email: { type: "string" } }) })),
    test_elicitation_sep1034_defaults: asking({
      profile: form("Check the defaults.", {
        name: { type: "string", default: "John Doe" },
        age: { type: "integer", default: 30 },
        score: { type: "number", default: 95.5 },
        status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
        verified: { type: "boolean", default: true },
      }),
    }),
    test_elicitation_sep1330_enums: asking({
      choices: form("Choose.", {
        untitledSingle: { type: "string", enum: options },
        titledSingle: { type: "string", oneOf: titled },
        legacyEnum: { type: "string", enum: ["opt1", "opt2"], enumNames: ["One", "Two"] },
        untitledMulti: { type: "array", items: { type: "string", enum: options } },
        titledMulti: { type: "array", items: { anyOf: titled } },
      }),
    }),
    test_missing_capability: asking({ reply: sample("Say anything.") }),
    test_streaming_elicitation: asking({ user_name: field("name") }),
    test_trigger_tool_change: toggling("tools", "test_passing_tool", simple),
    test_trigger_prompt_change: toggling("prompts", "test_passing_prompt", () => [text("Here for now.")]),
    test_input_required_result_elicitation: asking({ user_name: field("name") }),
    test_input_required_result_sampling: asking({ capital_question: sample("What is the capital of France?") }),
    test_input_required_result_list_roots: asking({ client_roots: roots }),
    test_input_required_result_request_state: asking({ confirm: field("ok", "boolean") }),
    test_input_required_result_tampered_state: asking({ confirm: field("ok", "boolean") }),
    test_input_required_result_multiple_inputs: asking({
      user_name: field("name"),
      greeting: sample("Generate a greeting"),
      client_roots: roots,
    }),
    test_input_required_result_multi_round: async (_, call) =>
      told([await call.ask({ step1: field("name") }), await call.ask({ step2: field("color") })]),
    test_input_required_result_capabilities: async (_, call) =>
      told(await call.ask(call.capabilities.sampling ? { reply: sample("Say anything.") } : { name: field("name") })),
    test_header_tool: ({ zone }) => saying(text(zone)),
    json_schema_2020_12_tool: simple,
  };
  const prompts = {
    test_simple_prompt: () => [text("This is a simple prompt for testing.")],
    test_prompt_with_arguments: ({ arg1, arg2 }) => [text(`Prompt with arguments: arg1='${arg1}', arg2='${arg2}'`)],
    test_prompt_with_embedded_resource: ({ resourceUri }) => [embedded(resourceUri), text("Process the resource.")],
    test_prompt_with_image: () => [image, text("Describe the image.")],
    test_input_required_result_prompt: async (_, call) =>
      told(await call.ask({ user_context: field("context") })).content,
  };
  return { tools, prompts };
}

const strings = (...names) => Object.fromEntries(names.map((name) => [name, { type: "string" }]));

export const inputSchemas = {
  test_sampling: { properties: strings("prompt"), required: ["prompt"] },
  test_elicitation: { properties: strings("message"), required: ["message"] },
  test_header_tool: { properties: { zone: { type: "string", "x-mcp-header": "Zone" } }, required: ["zone"] },
  json_schema_2020_12_tool: {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    $defs: { address: { $anchor: "addressDef", type: "object", properties: strings("street", "city") } },
    properties: {
      ...strings("name", "phone", "email"),
      address: { $ref: "#/$defs/address" },
      contactMethod: { type: "string", enum: ["phone", "email"] },
    },
    allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
    if: { properties: { contactMethod: { const: "phone" } }, required: ["contactMethod"] },
    then: { required: ["phone"] },
    else: { required: ["email"] },
    additionalProperties: false,
  },
};

export const promptArguments = {
  test_prompt_with_arguments: ["arg1", "arg2"],
  test_prompt_with_embedded_resource: ["resourceUri"],
};

export const resources = {
  "test://static-text": { mimeType: "text/plain", text: "This is the content of the static text resource." },
  "test://static-binary": { mimeType: "image/png", blob: PNG },
  "test://watched-resource": { mimeType: "text/plain", text: "Watch this." },
};

export const template = { uriTemplate: "test://template/{id}/data", name: "data", description: "The data of one id." };

export function readResource(uri) {
  const id = uri.match(/^test:\/\/template\/([^/]+)\/data$/)?.[1];
  return id
    ? { mimeType: "application/json", text: JSON.stringify({ id, data: `Data for ID: ${id}` }) }
    : resources[uri];
}
