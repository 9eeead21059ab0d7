// The network between one replica and PostgreSQL.

import { once } from "node:events";
import { connect, createServer } from "node:net";

export async function startWire(databaseUrl) {
  const [target, sockets] = [new URL(databaseUrl), new Set()];
  // A connection that is used while it is silent stays so, as after a failover.
  const wire = { isCut: false, isSilent: false, losesNextConfirmation: false };
  const server = createServer({ noDelay: true }, (client) => {
    if (wire.isCut) return client.destroy();
    const database = connect({ host: target.hostname, port: target.port, noDelay: true });
    for (const [socket, other] of [[client, database], [database, client]]) {
      sockets.add(socket);
      socket.on("error", () => {}).on("close", () => (sockets.delete(socket), other.end()));
    }
    database.pipe(client);
    let isSilent = false;
    client.on("data", (bytes) => {
      isSilent ||= wire.isSilent;
      if (isSilent) return;
      database.write(bytes);
      if (wire.losesNextConfirmation && bytes.includes("COMMIT")) {
        wire.losesNextConfirmation = false;
        database.unpipe(client).resume();
        client.destroy();
      }
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return Object.assign(wire, {
    url: Object.assign(new URL(target), { port: server.address().port }).href,
    cut() {
      wire.isCut = true;
      sockets.forEach((socket) => socket.destroy());
    },
    stop: () => (wire.cut(), server.close()),
  });
}
