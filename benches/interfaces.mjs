// Times each page, list and bulk command of the gateway that is running on GATEHOUSE_DATA. It changes no configuration.

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { binary, run } from "../end2end/gateway.mjs";

const PAGES = `/ /approvals /calls /runs /audit /audit?decision=deny /audit?search=nowhere /costs?days=90 /budgets
  /connections /tools /agents /policies /plans /designer /members /configuration`;
const LISTS = "/runs /runs?status=failed /audit /audit?action=agent.create /costs?days=90 /tools /agents";
const REQUESTS = 7;

const cli = async (...args) => (await run(binary, args)).stdout.trim();

/** @param {() => Promise<unknown>} act */
async function time(act) {
  const start = performance.now();
  await act();
  return performance.now() - start;
}

/** @param {string} url @param {Record<string, string>} headers */
async function timeRequests(url, headers) {
  const times = [];
  while (times.length < REQUESTS) {
    const get = async () => {
      const response = await fetch(url, { headers, redirect: "manual" });
      if (!response.ok) throw new Error(`${url}: ${response.status}`);
      await response.text();
    };
    times.push(await time(get));
  }
  console.log(`${times.sort((a, b) => a - b)[REQUESTS >> 1].toFixed(0).padStart(7)} ms  ${url.replace(/^.*?\d\//, "/")}`);
}

const link = await cli("login-link");
const { origin } = new URL(link);
const cookies = (await fetch(link, { redirect: "manual" })).headers.getSetCookie();
const cookie = cookies.map((cookie) => cookie.split(";")[0]).join("; ");
const authorization = `Bearer ${readFileSync(join(process.env.GATEHOUSE_DATA, "cli.key"), "utf8").trim()}`;
console.log(`${JSON.parse(await cli("audit", "checkpoint")).sequence} entries; medians of ${REQUESTS} requests`);
for (const page of PAGES.split(/\s+/)) await timeRequests(origin + page, { cookie });
for (const list of LISTS.split(" ")) await timeRequests(`${origin}/api/v1${list}`, { authorization });

const folder = mkdtempSync(join(tmpdir(), "gatehouse-bench-"));
const [draft, chain, backup] = ["draft.yaml", "chain", "backup.db"].map((name) => join(folder, name));
writeFileSync(draft, "policies: {draft: {deny: ['*']}}");
const commands = [
  ["audit", "verify"],
  ["audit", "export", "-o", chain],
  ["audit", "verify", chain],
  ["policy", "replay", draft],
  ["backup", backup],
];
try {
  for (const command of commands) {
    const elapsed = await time(async () => execFileSync(binary, command, { stdio: ["ignore", "ignore", "inherit"] }));
    console.log(`${elapsed.toFixed(0).padStart(7)} ms  ${command.join(" ").replace(`${folder}/`, "")}`);
  }
} finally {
  rmSync(folder, { recursive: true });
}
