// Starts a Gatehouse of its own for a test file: on a free loopback port, with an empty data folder.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

export const binary = resolve(process.env.GATEHOUSE_BIN ?? join(import.meta.dirname, "../target/debug/gatehouse"));
export const run = promisify(execFile);

export async function startGateway(settings = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "gatehouse-")));
  // A developer's own DATABASE_URL or GATEHOUSE_URL must not reach it.
  const env = { PATH: process.env.PATH, HOME: folder, GATEHOUSE_DATA: join(folder, "data"), ...settings };
  const server = await startServer(binary, ["--listen", "127.0.0.1:0"], env);
  return {
    url: server.url,
    folder,
    /** Runs a command as the superuser, and returns what it printed. */
    cli: async (...args) => (await run(binary, args, { env })).stdout.trim(),
    /** Saves JSON, which is also YAML, and returns its path. */
    save(name, value) {
      writeFileSync(join(folder, name), JSON.stringify(value, null, 2));
      return join(folder, name);
    },
    async stop() {
      await server.stop();
      rmSync(folder, { recursive: true });
    },
  };
}

/** Starts a program, and waits for it to print the loopback address on which it listens. */
export async function startServer(command, args, env) {
  const child = spawn(command, args, { env, stdio: ["ignore", "pipe", "inherit"] });
  process.on("exit", () => child.kill());
  const exited = once(child, "exit");
  const url = await new Promise((resolve, reject) => {
    createInterface(child.stdout).on("line", (line) => {
      const address = line.match(/http:\/\/127\.0\.0\.1:\d+/);
      if (address) resolve(address[0]);
    });
    exited.then(([code]) => reject(new Error(`${command} exited with ${code}`)), reject);
  });
  return { url, stop: () => (child.kill(), exited) };
}
