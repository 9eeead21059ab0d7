// Schemathesis finds no server error and no response that breaks /openapi.json. hooks.py shapes its requests.
//
// To search further: SEED=2 EXAMPLES=100 PHASES=fuzzing .ci/run api

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { run, startGateway } from "../gateway.mjs";

const CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
const DELETE_ORGANIZATION = "DELETE /api/v1/orgs/{org_id}";
/** These need the superuser, a second organization, or a server with resources and prompts. */
const OUT_OF_REACH = [
  ...["", "/mcp/{org_id}/{env_id}"].flatMap((place) => [
    `GET ${place}/.well-known/mcp/resources/{name}`,
    `POST ${place}/.well-known/mcp/prompts/{name}/invoke`,
  ]),
  "POST /api/v1/auth/me/orgs",
  "POST /api/v1/backup",
  "POST /api/v1/master-key/rotate",
  "POST /api/v1/members",
  "POST /api/v1/orgs",
  "POST /api/v1/orgs/{org_id}/members",
];

describe("the REST API", () => {
  let gateway, env;

  before(async () => {
    gateway = await startGateway();
    const [email, password] = ["admin@example.test", "correct horse battery staple"];
    await gateway.cli("apply", gateway.save("tenant.yaml", { organization: "tenant", environment: "dev" }));
    const link = await gateway.cli("invite", email, "--role", "admin", "--org", "tenant");
    const response = await fetch(`${gateway.url}/api/v1/auth/register`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ email, password, password_confirm: password, invitation: link.split("/").at(-1) }),
    });
    const registered = await response.json();
    assert.equal(response.status, 201, JSON.stringify(registered));
    env = {
      SCHEMATHESIS_HOOKS: join(import.meta.dirname, "hooks.py"),
      PYTHONHASHSEED: "0",
      GATEWAY: gateway.url,
      ADMIN_KEY: registered.token,
      ADMIN_PASSWORD: password,
      SUCCESSES: join(gateway.folder, "successes"),
    };
  });

  after(() => gateway?.stop());

  test("a header name that cannot be stored is refused, whatever the endpoint", async () => {
    for (const name of ["", "X Key", "X-Key:", "a=b"]) {
      const response = await fetch(`${gateway.url}/api/v1/connections`, {
        method: "POST",
        headers: { Authorization: `Bearer ${env.ADMIN_KEY}`, "Content-Type": "application/json" },
        body: JSON.stringify({ name: "odd", endpoint: "agentxsuite://system", headers: { [name]: "value" } }),
      });
      assert.equal(response.status, 400, `"${name}": ${await response.text()}`);
    }
  });

  test("the hooks let no generated webhook through, in any of its spellings", async () => {
    const address = "http://generated.invalid/";
    const bodies = [{ webhook: { url: address } }, { webhook: [address, "json"] }, [null, null, null, [address]]];
    assert.deepEqual(await madeHarmless(bodies), [{}, {}, []]);
  });

  test("nor a provider that has an address, given or its vendor's", async () => {
    const [address, system] = ["http://generated.invalid/", "agentxsuite://system"];
    const providers = { a: { type: "anthropic" }, b: { type: { openai: null } }, c: [null, null, "ollama", address] };
    assert.deepEqual(await madeHarmless([{ type: "vllm", url: address }, { providers }]), [
      { type: "vllm", url: system },
      { providers: { a: { type: "simulated" }, b: { type: "simulated" }, c: [] } },
    ]);
  });

  test("every operation keeps to its schema", () => schemathesis("--exclude-name", DELETE_ORGANIZATION));

  test("so does deleting the organization, last", () => schemathesis("--include-name", DELETE_ORGANIZATION));

  // Otherwise the checks could pass on refusals alone. A new route may need a case in hooks.py's `good_body`.
  test("every operation within an admin's reach has succeeded", async () => {
    const { paths } = await (await fetch(`${gateway.url}/openapi.json`)).json();
    const operations = Object.entries(paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
    );
    const succeeded = new Set(readFileSync(env.SUCCESSES, "utf8").split("\n"));
    const missed = operations.filter((operation) => !succeeded.has(operation) && !OUT_OF_REACH.includes(operation));
    assert.ok(missed.length === 0, `never succeeded: ${missed.join(", ")}`);
  });

  async function madeHarmless(bodies) {
    const script = "import hooks, json, sys; print(json.dumps(list(map(hooks.harmless, json.loads(sys.argv[1])))))";
    const python = join(import.meta.dirname, ".venv/bin/python");
    const { stdout } = await run(python, ["-c", script, JSON.stringify(bodies)], { cwd: import.meta.dirname, env });
    return JSON.parse(stdout);
  }

  async function schemathesis(...filter) {
    const options = [
      `--checks=${CHECKS}`,
      `--phases=${process.env.PHASES ?? "coverage,fuzzing"}`,
      `--seed=${process.env.SEED ?? 1}`,
      `--max-examples=${process.env.EXAMPLES ?? 8}`,
    ];
    const program = join(import.meta.dirname, ".venv/bin/schemathesis");
    const settings = `--config-file=${join(import.meta.dirname, "schemathesis.toml")}`;
    const child = spawn(program, [settings, "run", `${gateway.url}/openapi.json`, ...options, ...filter], {
      cwd: gateway.folder,
      env,
      stdio: "inherit",
    });
    process.on("exit", () => child.kill());
    const [code] = await once(child, "exit");
    assert.equal(code, 0, "Schemathesis failed; its report is above");
  }
});
