// A real OpenID provider on loopback. Its only page asks for a name, and each name is its own group.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

export const SECRET = "the-secret-of-each-client";

const LOGIN = `<!DOCTYPE html><title>Provider</title><form method="post"><label>Name <input name="name"></label>
<button>Enter</button></form>`;

export async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  const stop = () => (server.close(), server.closeAllConnections());
  return { server, url: `http://127.0.0.1:${server.address().port}`, stop };
}

/** Apart from `listen`, since the gateway and the provider each need the other's address. */
export function provide({ server, url }, gateway) {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(url, {
    clients: [
      { client_id: "gatehouse", client_secret: SECRET, redirect_uris: [`${gateway}/oidc/callback`] },
      { client_id: "ci", client_secret: SECRET, grant_types: ["client_credentials"], response_types: [] },
    ],
    jwks: { keys: [key] },
    cookies: { keys: [SECRET] },
    claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
    ttl: Object.fromEntries(["AccessToken", "ClientCredentials", "Grant", "IdToken", "Interaction", "Session"].map((kind) => [kind, 600])),
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, name: sub, email: `${sub}@example.test`, email_verified: true, groups: [sub] }),
    }),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_, audience) => ({ audience, scope: "mcp", accessTokenFormat: "jwt" }),
      },
    },
  });
  const serve = provider.callback();
  server.on("request", async (request, response) => {
    if (!request.url.startsWith("/interaction/")) return serve(request, response);
    if (request.method === "GET") return response.setHeader("content-type", "text/html").end(LOGIN);
    const accountId = new URLSearchParams(await text(request)).get("name");
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  });
}
