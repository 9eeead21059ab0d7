// The suite's client scenarios, against the side of Gatehouse that talks to upstreams. Those of OAuth are left out.

import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { LEGACY, MODERN, runSuite, scored } from "./suite.js";

const COMMAND = `${process.execPath} ${join(import.meta.dirname, "driver.js")}`;

// Each must fail in just this way, or leave this list.
const KNOWN_FAULTS = {
  "http-custom-headers": {
    reason: "its call has null for a boolean, which the gate refuses by the tool's own schema",
    checks: ["sep-2243-client-omit-null"],
  },
};

for (const revision of [LEGACY, MODERN]) {
  describe(`Gatehouse as a ${revision} client`, () => {
    for (const scenario of scored(revision, "client").filter((name) => !name.startsWith("auth/"))) {
      const { reason, checks = [] } = KNOWN_FAULTS[scenario] ?? {};
      test(reason ? `${scenario} fails one check: ${reason}` : scenario, async () => {
        const faults = await runSuite(
          "client",
          "--command",
          COMMAND,
          "--scenario",
          scenario,
          "--spec-version",
          revision,
        );
        assert.deepEqual(
          faults[scenario].map((fault) => fault.split(":")[0]),
          checks,
          faults[scenario].join("\n"),
        );
      });
    }
  });
}
