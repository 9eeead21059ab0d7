// The official client, in each era, uses all of server-everything over each of its transports.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { startGateway, startServer } from "../gateway.mjs";

const here = (path) => join(import.meta.dirname, path);
const EVERYTHING = here("node_modules/.bin/mcp-server-everything");
const SERVERS = ["stdio", "http", "sse"];

describe("resources, prompts and questions", () => {
  let gateway, remotes, token;

  before(async () => {
    gateway = await startGateway();
    const serve = (transport) =>
      startServer(process.execPath, ["--import", here("loopback.js"), EVERYTHING, transport], {});
    remotes = await Promise.all(["streamableHttp", "sse"].map(serve));
    const connections = {
      stdio: { command: "node", args: [EVERYTHING, "stdio"] },
      http: { url: `${remotes[0].url}/mcp` },
      sse: { url: `${remotes[1].url}/sse` },
    };
    const policies = { open: { allow: ["trigger-*"], allow_resources: ["*"], allow_prompts: ["*"] } };
    await gateway.cli("apply", gateway.save("gatehouse.yaml", { connections, agents: { reader: {} }, policies }));
    token = await gateway.cli("agent", "token", "reader");
  });

  after(async () => {
    await gateway?.stop();
    await Promise.all(remotes.map((remote) => remote.stop()));
  });

  for (const mode of ["legacy", "auto"]) {
    describe(`${mode} client`, () => {
      const capabilities = { elicitation: {}, sampling: {} };
      const client = new Client({ name: "end2end", version: "1.0.0" }, { capabilities, versionNegotiation: { mode } });
      const textOf = async (name, args) => JSON.stringify((await client.callTool({ name, arguments: args })).content);

      before(() => {
        client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { name: "Ann" } }));
        client.setRequestHandler("sampling/createMessage", () => ({
          role: "assistant",
          model: "none",
          content: { type: "text", text: "A sampled answer" },
        }));
        const requestInit = { headers: { Authorization: `Bearer ${token}` } };
        return client.connect(new StreamableHTTPClientTransport(new URL("/mcp", gateway.url), { requestInit }));
      });

      after(() => client.close());

      for (const server of SERVERS) {
        const prefix = `gatehouse://${server}/`;

        test(`${server}: a resource and a template are read`, async () => {
          const { uri } = (await client.listResources()).resources.find(({ uri }) => uri.startsWith(prefix));
          assert.equal((await client.readResource({ uri })).contents[0].uri, uri);
          const { resourceTemplates } = await client.listResourceTemplates();
          const { uriTemplate } = resourceTemplates.find(
            (it) => it.uriTemplate.startsWith(prefix) && /text/.test(it.uriTemplate),
          );
          const { contents } = await client.readResource({ uri: uriTemplate.replace(/\{.*\}/, "7") });
          assert.match(contents[0].text, /Resource 7/);
        });

        test(`${server}: a prompt is completed and got`, async () => {
          const [name, argument] = [`${server}__completable-prompt`, { name: "department", value: "Eng" }];
          const { completion } = await client.complete({ ref: { type: "ref/prompt", name }, argument });
          assert.deepEqual(completion.values, ["Engineering"]);
          const { messages } = await client.getPrompt({
            name,
            arguments: { department: "Engineering", name: "Alice" },
          });
          assert.match(messages[0].content.text, /Alice/);
        });

        test(`${server}: its questions are answered`, async () => {
          assert.match(await textOf(`${server}__trigger-elicitation-request`, {}), /Ann/);
          assert.match(await textOf(`${server}__trigger-sampling-request`, { prompt: "Hello" }), /A sampled answer/);
        });
      }
    });
  }
});
