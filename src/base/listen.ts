import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { hasErrorCode, InputError } from "./faults.ts";

/** Starts a server, and stops it with its connections on disposal. Port 0 selects a free port. */
export async function startListening(
  server: Server,
  host: string,
  port: number,
): Promise<{ url: string } & AsyncDisposable> {
  try {
    await once(server.listen(port, host), "listening");
  } catch (error) {
    throw hasErrorCode(error, "EADDRINUSE")
      ? new InputError(`port ${port} on ${host} is in use; choose another`)
      : error;
  }
  return {
    url: `http://${host.includes(":") ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async [Symbol.asyncDispose]() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
