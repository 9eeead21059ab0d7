// The suite's server scenarios, through Gatehouse to the fixture, with each era on each side.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { pipeline } from "node:stream";
import { after, before, describe, test } from "node:test";
import { startFixture } from "./fixture.js";
import { LEGACY, MODERN, gatewayTo, runSuite, scored } from "./suite.js";

const COUNTS = { [LEGACY]: 30, [MODERN]: 37 };
const ALSO = {
  [LEGACY]: ["json-schema-2020-12"],
  [MODERN]: ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"],
};

// These need something of the upstream that only a modern one can do. Each must go on failing, or leave this list.
const BEYOND_AN_OLDER_UPSTREAM = {
  "server-stateless": "it cannot know that one caller lacks a capability, so it gives no -32021",
  "input-required-result-basic-elicitation": "its questions have no keys, and the scenario expects `user_name`",
  "input-required-result-ignore-extra-params": "the same",
  "input-required-result-basic-list-roots": "it is given no roots",
  "input-required-result-multiple-input-requests": "the same",
};

for (const revision of [LEGACY, MODERN]) {
  for (const upstream of [LEGACY, MODERN]) {
    describe(`a ${revision} client and a ${upstream} upstream`, () => {
      let fixture, gateway, shim, faults;

      before(async () => {
        fixture = await startFixture(upstream);
        gateway = await gatewayTo(fixture.url);
        shim = await addingToken(gateway);
        faults = await runSuite("server", "--url", shim.url, "--requirements", revision);
      });

      after(async () => {
        shim?.stop();
        await gateway?.stop();
        fixture?.stop();
      });

      test(`${COUNTS[revision]} scenarios are scored`, () =>
        assert.equal(scored(revision, "server").length, COUNTS[revision]));

      for (const scenario of [...scored(revision, "server"), ...ALSO[revision]]) {
        const reason = revision === MODERN && upstream === LEGACY && BEYOND_AN_OLDER_UPSTREAM[scenario];
        if (reason) test(`${scenario} fails: ${reason}`, () => assert.equal(faults[scenario].length > 0, true));
        else test(scenario, () => assert.deepEqual(faults[scenario], []));
      }

      test("the audit log verifies", () => gateway.cli("audit", "verify"));
    });
  }
}

/** The suite has no option for a token. `Host` and `Origin` change only where they name this proxy. */
async function addingToken({ url, authorization }) {
  const server = createServer((request, response) => {
    const own = `127.0.0.1:${server.address().port}`;
    const headers = { ...request.headers, authorization };
    for (const name of ["host", "origin"]) headers[name] &&= headers[name].replace(own, new URL(url).host);
    const onward = forward(`${url}/mcp`, { method: request.method, headers: JSON.parse(JSON.stringify(headers)) });
    onward.on("response", (reply) => {
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      pipeline(reply, response, () => {});
    });
    onward.on("error", () => response.destroy());
    response.on("close", () => response.writableFinished || onward.destroy());
    request.pipe(onward);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return { url: `http://127.0.0.1:${server.address().port}/mcp`, stop: () => server.close().closeAllConnections() };
}
