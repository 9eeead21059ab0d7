// Preloaded into the suite, whose servers would listen on every interface. It reads a port straight after `listen`,
// and Node's public way to name a host binds later.

const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  if (port !== 0) return listen.call(this, port, ...rest);
  rest.filter((it) => typeof it === "function").forEach((done) => this.once("listening", done));
  this._listen2("127.0.0.1", 0, 4, 511);
  return this;
};
