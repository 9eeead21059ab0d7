// Gateways on fixed ports, so that they can be killed and started again, and the programs around them.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { binary, run } from "../../gateway.mjs";
import { clientOf } from "./client.mjs";

const MASTER_KEY = randomBytes(32).toString("base64url") + "=";
const root = mkdtempSync(join(tmpdir(), "gatehouse-production-"));
const children = new Set();
process.on("exit", () => {
  children.forEach((child) => child.kill("SIGKILL"));
  rmSync(root, { recursive: true, force: true });
});

export async function until(what, condition, seconds = 90) {
  const deadline = Date.now() + seconds * 1000;
  for (;;) {
    const found = await condition();
    if (found) return found;
    assert.ok(Date.now() < deadline, `waited in vain until ${what}`);
    await sleep(50);
  }
}

/** Below the range from which the system gives out ports, so that nothing takes it while its gateway is down. */
async function freePort() {
  const port = 20000 + Math.floor(Math.random() * 12000);
  const server = createServer().listen(port, "127.0.0.1");
  return once(server, "listening").then(() => once(server.close(), "close").then(() => port), freePort);
}

function launch(command, args, options) {
  const child = spawn(command, args, options);
  children.add(child);
  child.exited = once(child, "exit").finally(() => children.delete(child));
  return child;
}

export async function gateway(settings = {}) {
  const port = await freePort();
  const [url, folder] = [`http://127.0.0.1:${port}`, join(root, `gateway-${port}`)];
  const key = settings.DATABASE_URL && { SECRETSTORE_FERNET_KEY: MASTER_KEY };
  const env = { PATH: process.env.PATH, HOME: root, GATEHOUSE_DATA: folder, ...key, ...settings };
  return {
    url,
    port,
    folder,
    log: "",
    /** With the signal for too large a file ignored, a limit on size acts as a full disk does. */
    launch() {
      const args = ["-c", `trap '' XFSZ; exec "$@"`, "sh", binary, "--listen", `127.0.0.1:${port}`];
      this.process = launch("sh", args, { env, stdio: ["ignore", "pipe", "pipe"] });
      this.process.stderr.on("data", (text) => (this.log = (this.log + text).slice(-4000)));
      return Promise.race([once(this.process.stdout, "data").then(() => true), this.process.exited.then(() => false)]);
    },
    async start() {
      assert.ok(await this.launch(), this.log);
      this.admin = clientOf(url, readFileSync(join(folder, "cli.key"), "utf8").trim());
      return this;
    },
    async stop(signal = "SIGKILL") {
      this.process.kill(signal);
      return (await this.process.exited)[0];
    },
    cli: async (...args) => (await run(binary, args, { env, maxBuffer: 1 << 29 })).stdout.trim(),
    async token(agent) {
      return this.cli("agent", "token", agent);
    },
    async chain() {
      assert.equal(JSON.parse(await this.cli("audit", "verify", "--json")).valid, true);
      return (await this.cli("audit", "export")).split("\n").map((line) => JSON.parse(line));
    },
    isReady: async () => (await fetch(`${url}/health/ready`)).ok,
  };
}

export async function startPostgres() {
  const report = 'echo "$GATEHOUSE_TEST_POSTGRES $GATEHOUSE_TEST_POSTGRES_RESTART"; cat';
  const script = join(import.meta.dirname, "../../../.ci/with-postgres");
  // It ends with its input, and so with this process.
  const holder = spawn(script, ["sh", "-c", report], { stdio: ["pipe", "pipe", "inherit"] });
  const [line] = await once(createInterface(holder.stdout), "line");
  const [url, ...restart] = line.split(" ");
  return { url, crash: () => run("sh", ["-c", restart.join(" ")]), stop: () => (holder.stdin.end(), once(holder, "exit")) };
}

/** Plain round robin. Like any nginx, it sends a POST to another replica only if the first took no connection. */
export async function startBalancer(replicas) {
  const port = await freePort();
  const folder = join(root, `nginx-${port}`);
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
  const servers = replicas.map((replica) => `server 127.0.0.1:${replica.port} max_fails=0;`);
  const configuration = `daemon off; master_process off; pid pid; error_log log; events {}
    http {
      access_log off; ${temporary.join(" ")}
      upstream gatehouse { ${servers.join(" ")} }
      server {
        listen 127.0.0.1:${port};
        location / { proxy_pass http://gatehouse; proxy_http_version 1.1; proxy_set_header Host $http_host; }
      }
    }`;
  mkdirSync(folder);
  writeFileSync(join(folder, "nginx.conf"), configuration);
  const nginx = launch("nginx", ["-p", folder, "-c", "nginx.conf", "-e", "log"], { stdio: "inherit" });
  const url = `http://127.0.0.1:${port}`;
  await until("nginx listens", () => fetch(`${url}/health`).catch(() => false));
  return { url, stop: () => (nginx.kill(), nginx.exited) };
}
