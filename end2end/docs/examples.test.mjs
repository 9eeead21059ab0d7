// Tries the manual's examples on a real gateway, and follows its links. CONTRIBUTING.md says what each kind must pass.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { test } from "node:test";
import { binary, run, startGateway } from "../gateway.mjs";

/** @typedef {{ language: string, code: string }} Block */
/** @typedef {{ path: string, blocks: Block[], prose: string }} Page */
/** @typedef {Awaited<ReturnType<typeof startGateway>>} Gateway */

const root = join(import.meta.dirname, "../..");
const PATH = dirname(binary) + delimiter + process.env.PATH;
const FENCE = /^```(\w*)\n(.*?)^```$/gms;

/** The pages whose shell blocks run. Those of the others need Docker, PostgreSQL or an identity provider. */
const RUNNABLE = "getting-started access api approvals configuration costs demo plans safeguards".split(" ");
/** The gateway is built and running already, and no tool of the demo's servers ever changes. */
const LEFT_OUT = /^(cargo|gatehouse serve|gatehouse tool accept)\b.*$/gm;

const pages = [...filesIn("."), ...filesIn("docs")].filter((path) => path.endsWith(".md")).map(readPage);

for (const name of RUNNABLE) {
  test(`the commands of docs/${name}.md run`, async (context) => {
    const page = readPage(`docs/${name}.md`);
    const gateway = await start(context);
    const preamble = name === "getting-started" ? "" : await furnish(gateway);
    const commands = examples(page, "sh").map((code) => fillIn(code, gateway));
    assert.ok(commands.length, "the page has no commands");
    const printed = await shell(gateway, [preamble, ...commands].join("\n"));
    for (const line of examples(page, "text").flatMap(lines)) {
      const pieces = line.split("…").map((piece) => piece.replace(/[^\w ]/g, "\\$&").replace(/ +/g, " +"));
      assert.match(printed, new RegExp(pieces.join(".*")));
    }
  });
}

test("the gateway takes every configuration, plan and price", async (context) => {
  const gateway = await start(context);
  const preamble = await furnish(gateway);
  // Plans name this provider. Checking one calls no model.
  await gateway.cli("apply", gateway.save("providers.json", { providers: { anthropic: { type: "simulated" } } }));

  /** @param {string} path @param {string} command @param {string} code */
  const check = (path, command, code) =>
    context.test(`${path}: ${lines(code).slice(0, 2).join(" ")}`, async () => {
      writeFileSync(join(gateway.folder, "example"), code);
      const variables = [...code.matchAll(/\$\{([A-Z_]+)\}/g)].map(([, name]) => `export ${name}=${gateway.url}/`);
      await shell(gateway, [preamble, ...variables, command].join("\n"));
    });
  const [apply, checkPlan] = ["gatehouse apply example --dry-run", "gatehouse plan check example"];
  const postPrice = 'curl "$URL/api/v1/pricing" -H "Authorization: Bearer $KEY" -d @example';

  for (const path of filesIn("examples")) await check(path, path.endsWith(".md") ? checkPlan : apply, read(path));
  for (const page of pages) {
    for (const code of examples(page, "yaml")) await check(page.path, apply, code);
    for (const code of examples(page, "markdown")) await check(page.path, checkPlan, code);
    // A block may hold several objects, each from the start of a line.
    for (const code of examples(page, "json").flatMap((block) => block.split(/^(?=\{)/m))) {
      assert.doesNotThrow(() => JSON.parse(code), `${page.path}: ${code}`);
      if (code.includes("cost_per_")) await check(page.path, postPrice, code);
    }
  }
});

test("the CLI knows every subcommand and flag", async () => {
  const faults = [];
  for (const page of pages) {
    const spans = [...page.prose.matchAll(/`([^`]+)`/g)].map(([, span]) => span.replaceAll("\n", " "));
    const code = [...spans, ...examples(page, "sh"), ...examples(page, "console")].join("\n").replaceAll("\\\n", " ");
    for (const [, words] of code.matchAll(/(?<=^|[ (])gatehouse (?!gatehouse)([^\n|&;#<>)]+)/gm)) {
      // Receipts and checkpoints sign a text that looks like a command.
      if (/^(receipt|checkpoint) 1\b/.test(words)) continue;
      const unknown = await unknownWord(words.replace(/'[^']*'|"[^"]*"/g, "TEXT").trim().split(/ +/));
      if (unknown) faults.push(`${page.path}: "${unknown}" in gatehouse ${words}`);
    }
  }
  assert.deepEqual(faults, []);
});

test("relative links lead to a file and a heading", () => {
  const faults = pages.flatMap((page) =>
    [...page.prose.replace(/`[^`]+`/g, "").matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g)]
      .filter(([, file, anchor]) => {
        const path = file ? join(dirname(page.path), file) : page.path;
        return !existsSync(join(root, path)) || (anchor && !anchors(readPage(path)).includes(anchor));
      })
      .map(([link]) => `${page.path}: ${link}`),
  );
  assert.deepEqual(faults, []);
});

/** @param {import("node:test").TestContext} context */
async function start(context) {
  const gateway = await startGateway({ PATH });
  context.after(gateway.stop);
  return gateway;
}

/**
 * Makes what the pages take for granted: servers, an agent, a plan's hook and a call that waits.
 * @param {Gateway} gateway
 * @returns {Promise<string>} Shell lines that set the variables which the pages use.
 */
async function furnish(gateway) {
  /** @param {string} name */
  const server = (name) => ({ command: binary, args: ["demo-server", name] });
  const crm = { ...server("crm"), env: { TOKEN: "${secret:NAME}" }, secrets: { NAME: "an-earlier-token" } };
  const rules = { allow: ["get_*", "search_*"], approve: ["create_*"] };
  const configuration = {
    connections: { crm, helpdesk: server("helpdesk"), knowledge: server("knowledge") },
    agents: { writer: {} },
    policies: { tickets: { agents: ["writer"], roles: ["admin"], ...rules } },
  };
  await gateway.cli("apply", gateway.save("furniture.json", configuration));
  const published = await gateway.cli("plan", "publish", join(root, "src/demo/ticket-triage.agents.md"));
  const ticket = JSON.stringify({ customer_id: "C-1001", subject: "Late order", description: "Where is it?" });
  await assert.rejects(gateway.cli("call", "create_support_ticket", ticket, "--agent", "writer"), /approval/);
  writeFileSync(join(gateway.folder, "token.txt"), "a-made-up-token");
  const key = readFileSync(join(gateway.folder, "data/cli.key"), "utf8").trim();
  const answer = await fetch(`${gateway.url}/api/v1/orgs`, { headers: { Authorization: `Bearer ${key}` } });
  return `URL=${gateway.url} KEY=${key} ORG=${(await answer.json()).results[0].id}
    HOOK_URL=${published.match(/http\S+\/hooks\/[\w-]+/)} HOOK_SECRET=${published.match(/hook_[\w-]+/)}`;
}

/**
 * Does what a reader does: fills in the address and the request's id, and waits for a call in the background.
 * @param {string} code @param {Gateway} gateway
 */
function fillIn(code, gateway) {
  const filled = code
    .replace(LEFT_OUT, "")
    .replaceAll("http://127.0.0.1:8000", gateway.url)
    .replace(/(?<=approvals \w+ )ID\b/g, "$(request_id)");
  const untilItWaits = "until [[ $(request_id) ]]; do kill -0 $!; sleep 0.1; done";
  return filled + (filled.endsWith("&\n") ? untilItWaits : "wait");
}

/**
 * Runs a script that stops at the first failure, an HTTP error included.
 * @param {Gateway} gateway @param {string} script
 */
async function shell({ folder }, script) {
  const helpers = `
    curl() { command curl --silent --show-error --fail-with-body "$@"; }
    request_id() { gatehouse approvals list --all | awk 'NR == 2 { print $1 }'; }
    trap 'echo "failed: $BASH_COMMAND" >&2' ERR`;
  const options = { cwd: folder, env: { PATH, HOME: folder, GATEHOUSE_DATA: join(folder, "data") }, timeout: 30_000 };
  const { stdout } = await run("bash", ["--norc", "-euo", "pipefail", "-c", `${helpers}\n${script}`], options).catch(
    (error) => assert.fail(`${error.stdout}\n${error.stderr}${error.killed ? "timed out" : ""}`),
  );
  return stdout;
}

/** @type {Map<string, string>} */
const helpTexts = new Map();

/**
 * The first subcommand or flag that the CLI's help does not list.
 * @param {string[]} words @param {string[]} path
 * @returns {Promise<string | undefined>}
 */
async function unknownWord(words, path = []) {
  const help = helpTexts.get(path.join()) ?? (await run(binary, [...path, "--help"])).stdout;
  helpTexts.set(path.join(), help);
  const [first = "", ...rest] = words;
  if (/^[a-z]/.test(first) && /^Commands:/m.test(help)) {
    return help.includes(`\n  ${first} `) ? unknownWord(rest, [...path, first]) : first;
  }
  const known = new Set(help.match(/(?<=^ {2,6}(-\w, )?)--?[\w-]+/gm));
  return words.map((word) => word.match(/^\[?(--?[a-z][\w-]*)/)?.[1]).find((flag) => flag && !known.has(flag));
}

/** @param {string} path @returns {Page} */
function readPage(path) {
  const text = read(path);
  const blocks = [...text.matchAll(FENCE)].map(([, language, code]) => ({ language, code }));
  return { path, blocks, prose: text.replace(FENCE, "") };
}

/** @param {Page} page @param {string} language */
function examples(page, language) {
  return page.blocks.filter((block) => block.language === language).map((block) => block.code);
}

/** The headings' ids, as GitHub makes them. @param {Page} page */
function anchors(page) {
  const headings = page.prose.match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((heading) => heading.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-"));
}

/** @param {string} folder */
function filesIn(folder) {
  return readdirSync(join(root, folder)).map((name) => join(folder, name));
}

/** @param {string} path */
function read(path) {
  return readFileSync(join(root, path), "utf8");
}

/** @param {string} text */
function lines(text) {
  return text.trim().split("\n");
}
