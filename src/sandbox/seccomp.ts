import { HarnessFault } from "../base/faults.ts";

/**
 * System calls that namespaces do not isolate: add_key, request_key and keyctl access the operator's session keyring,
 * which outlives the sandbox; shmget allocates memory attributed to no process; io_uring_setup bypasses strace.
 */
const ARCHITECTURES: Record<string, { auditId: number; deniedSyscalls: number[] }> = {
  x64: { auditId: 0xc000003e, deniedSyscalls: [248, 249, 250, 29, 425] },
  arm64: { auditId: 0xc00000b7, deniedSyscalls: [217, 218, 219, 194, 425] },
};

const [LOAD, JUMP_IF_EQUAL, JUMP_IF_AT_LEAST, RETURN] = [0x20, 0x15, 0x35, 0x06];
const [SYSCALL_OFFSET, ARCHITECTURE_OFFSET] = [0, 4];
const [ALLOW, FAIL_WITH_ENOSYS] = [0x7fff0000, 0x00050026];
const FIRST_X32_SYSCALL = 0x40000000;

/** A classic BPF program for bubblewrap's `--seccomp`. Denies all other ABIs, whose system call numbers differ. */
export function buildSeccompFilter(): Buffer {
  const architecture = ARCHITECTURES[process.arch];
  if (!architecture) throw new HarnessFault(`the sandbox runs on x64 and arm64, not ${process.arch}`);
  const { auditId, deniedSyscalls } = architecture;
  const encodeInstruction = (code: number, value: number, skipIfTrue = 0, skipIfFalse = 0) => {
    const bytes = Buffer.from([code, 0, skipIfTrue, skipIfFalse, 0, 0, 0, 0]);
    bytes.writeUInt32LE(value, 4);
    return bytes;
  };
  return Buffer.concat([
    encodeInstruction(LOAD, ARCHITECTURE_OFFSET),
    encodeInstruction(JUMP_IF_EQUAL, auditId, 0, deniedSyscalls.length + 3),
    encodeInstruction(LOAD, SYSCALL_OFFSET),
    encodeInstruction(JUMP_IF_AT_LEAST, FIRST_X32_SYSCALL, deniedSyscalls.length + 1),
    ...deniedSyscalls.map((syscall, index) => encodeInstruction(JUMP_IF_EQUAL, syscall, deniedSyscalls.length - index)),
    encodeInstruction(RETURN, ALLOW),
    encodeInstruction(RETURN, FAIL_WITH_ENOSYS),
  ]);
}
