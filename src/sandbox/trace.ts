import { posix } from "node:path";
import { findSandboxTool } from "../toolchain/sandbox-tools.ts";
import type { Access } from "./types.ts";

export function canTrace(): boolean {
  return findSandboxTool("strace") !== undefined;
}

/** strace writes complete lines to file descriptor 3, and hex-escapes strings so that a path cannot inject a line. */
export const TRACE_ARGUMENTS = [
  ...["-f", "--seccomp-bpf", "-qq", "-xx", "-yy", "-s0", "-o", "|cat >&3"],
  ...["-e", "trace=execve,?open,openat,?openat2,connect,sendto,sendmsg"],
  ...["-e", "signal=none", "-e", "status=successful,failed"],
];

const HEX = String.raw`((?:\\x[0-9a-f]{2})*)`;
const FILE_CALL = new RegExp(String.raw`^\d+ +(?:execve|open|openat2?)\((?:[^<"]*<${HEX}[^"]*)?[^"]*"${HEX}"`);
const OPENED_PATH = new RegExp(String.raw`\) += \d+<${HEX}`);
const INTERNET_ADDRESS = /sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"/;

/** Parses strace's lines, skipping bubblewrap's own system calls: those up to the second successful `execve`. */
export function createTraceReader(onAccess: (access: Access) => void): (line: string) => void {
  let execCount = 0;
  return (line) => {
    if (execCount < 2) {
      if (/^\d+ +execve\(.*= 0$/.test(line)) execCount++;
      return;
    }
    const access = parseAccess(line);
    if (access) onAccess(access);
  };
}

export function parseAccess(line: string): Access | undefined {
  const fileCall = FILE_CALL.exec(line);
  if (fileCall) {
    const [directory, name] = [decodeHexEscapes(fileCall[1] ?? ""), decodeHexEscapes(fileCall[2] ?? "")];
    const resolvedPath = OPENED_PATH.exec(line)?.[1];
    // A relative path cannot be resolved if the call has no directory descriptor.
    if (!resolvedPath && !directory && !posix.isAbsolute(name)) return undefined;
    const path = resolvedPath ? decodeHexEscapes(resolvedPath) : posix.resolve("/", directory, name);
    return { kind: "file", path, opened: !/\) += -1 /.test(line) };
  }
  // `connect` on a UDP socket sends nothing; libraries use it to discover the local address.
  if (/^\d+ +connect\(\d+<UDP/.test(line)) return undefined;
  const [, port, host] = INTERNET_ADDRESS.exec(line) ?? [];
  return host === undefined ? undefined : { kind: "connection", host: decodeHexEscapes(host), port: Number(port) };
}

function decodeHexEscapes(text: string): string {
  return text.startsWith("\\x") ? Buffer.from(text.replaceAll("\\x", ""), "hex").toString() : text;
}
