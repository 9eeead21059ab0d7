// Runs the official conformance suite, and sets up the gateway that it is aimed at.

import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { run, startGateway } from "../gateway.mjs";

export const [LEGACY, MODERN] = ["2025-11-25", "2026-07-28"];
const PACKAGE = join(import.meta.dirname, "node_modules/@modelcontextprotocol/conformance");
export const SUITE = ["--require", join(import.meta.dirname, "loopback.cjs"), join(PACKAGE, "dist/index.js")];

/** The scenarios that count for a revision, for the `server` or the `client`. */
export function scored(revision, side) {
  const requirements = readFileSync(join(PACKAGE, `requirements/${revision}.yaml`), "utf8");
  return requirements.match(new RegExp(`^${side}:\\n((?:  - .*\\n)+)`, "m"))[1].match(/(?<=- ).*/g);
}

/** Gives the failures and warnings of each scenario that ran. A scenario in which nothing passed has failed. */
export async function runSuite(...args) {
  const folder = mkdtempSync(join(tmpdir(), "conformance-"));
  // Its exit code also counts scenarios that are not scored, so the checks are read instead.
  await run(process.execPath, [...SUITE, ...args, "-o", folder], { maxBuffer: 1 << 26 }).catch(() => {});
  const faults = {};
  for (const name of readdirSync(folder)) {
    const checks = JSON.parse(readFileSync(join(folder, name, "checks.json"), "utf8"));
    const bad = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");
    faults[name.replace(/^server-|-\d{4}-\d\d-\d\dT.*$/g, "")] = checks.some(({ status }) => status === "SUCCESS")
      ? bad.map(({ id, errorMessage }) => `${id}: ${errorMessage}`)
      : ["no check passed", ...bad.map(({ errorMessage }) => errorMessage)];
  }
  rmSync(folder, { recursive: true });
  return faults;
}

/** A gateway that lets one agent have everything of the server at `url`, under the server's own names. */
export async function gatewayTo(url) {
  const gateway = await startGateway();
  const configuration = {
    connections: { upstream: { url, prefix: false, pin: false } },
    agents: { suite: {} },
    policies: { open: { allow: ["*"], allow_resources: ["*"], allow_prompts: ["*"] } },
  };
  await gateway.cli("apply", gateway.save("gatehouse.yaml", configuration));
  return { ...gateway, authorization: `Bearer ${await gateway.cli("agent", "token", "suite")}` };
}
