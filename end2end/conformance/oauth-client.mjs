// The "client" of the conformance suite's OAuth scenarios: a Gatehouse with the scenario's server as a connection, and
// an admin who signs in whenever Gatehouse asks for it.

import { startGateway } from "../gateway.mjs";
import { signIn } from "./oauth-person.mjs";

const SIGN_INS = 3;

const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const { client_id, client_secret } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const auth = { mode: scenario.includes("client-credentials") ? "client_credentials" : "shared", client_id, client_secret };
// The suite wants this very URL, where Gatehouse would give its own.
if (scenario === "auth/basic-cimd") auth.client_id = "https://conformance-test.local/client-metadata.json";

const gateway = await startGateway();
const attempt = (...words) => gateway.cli(...words).catch((error) => `${error.stdout}${error.stderr}`);
try {
  const connections = { server: { url: process.argv.at(-1), auth, pin: false } };
  const configuration = { connections, agents: { bot: {} }, policies: { open: { allow: ["*"] } } };
  await attempt("apply", gateway.save("gatehouse.yaml", configuration));
  const [{ id }] = JSON.parse(await gateway.cli("connection", "list", "--json"));
  const admin = await signIn(gateway);

  for (let round = 0; round < SIGN_INS; round++) {
    if (auth.mode === "shared") {
      const request = await admin.submit(`/linked/servers/${id}/connect`, { shared: true });
      const answer = await fetch(request, { redirect: "manual" });
      await admin.open(answer.headers.get("location"));
    }
    let said = await attempt("connection", "test", "server");
    const [tool] = JSON.parse(await gateway.cli("tool", "list", "--json"));
    if (tool) said = await attempt("call", `server/${tool.name}`, "{}", "--agent", "bot");
    console.log(said);
    if (!said.includes("sign in again")) break;
  }
} finally {
  await gateway.stop();
}
